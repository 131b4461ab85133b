apiVersion: v1
kind: Namespace
metadata:
  name: procfab-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
# The rest are named by the ceiling in values.yaml, and so must exist before the chart is installed.
---
apiVersion: v1
kind: Namespace
metadata:
  name: incident-response
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: e2e-trusted
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: e2e-writable
  labels: {pod-security.kubernetes.io/enforce: restricted}
