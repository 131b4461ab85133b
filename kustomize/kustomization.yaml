# Tells Kustomize which fields of Process Fabric's kinds name another object or an image. See docs/gitops.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [references.yaml]
