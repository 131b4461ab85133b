# e2e/cluster/local-model fills in the words in capitals.
apiVersion: v1
kind: Namespace
metadata: {name: procfab-local-model}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llama, namespace: procfab-local-model}
spec:
  selector: {matchLabels: {app: llama}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: llama}, annotations: {source: "DIGEST"}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 0
      volumes: [{name: model, hostPath: {path: "FOLDER", type: Directory}}]
      containers:
        - name: server
          image: IMAGE # any with a C library serves, and this one is on the node
          command: [/model/server/bin/llama-server, --host, 0.0.0.0, --port, "8080", --metrics, --alias, smollm2]
          args: [--model, /model/model.gguf, --chat-template-file, /model/tools.jinja, --ctx-size, "8192", --threads, "2",
                 --temp, "0"] # a model this small calls a tool only at its most likely
          env: # threads that spin would starve one another on a busy machine
            - {name: OMP_WAIT_POLICY, value: passive}
            - {name: KMP_BLOCKTIME, value: "0"}
          resources: {requests: {cpu: 500m}}
          volumeMounts: [{name: model, mountPath: /model, readOnly: true}]
          readinessProbe: {httpGet: {path: /health, port: 8080}, periodSeconds: 1, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: llama, namespace: procfab-local-model}
spec: {selector: {app: llama}, ports: [{port: 8080}]}
---
apiVersion: procfab.dev/v1alpha1
kind: ModelEndpoint
metadata: {name: local}
spec:
  api: OpenAI
  baseURL: http://llama.procfab-local-model.svc:8080/v1
  model: smollm2
  price: {input: 0.10, output: 0.40, cachedInput: 0.01} # made up, so that usd budgets can be tried
  contextWindow: 8192
  maxOutputTokens: 256
---
apiVersion: procfab.dev/v1alpha1
kind: ModelEndpoint
metadata: {name: local-responses}
spec:
  api: OpenAI
  dialect: Responses
  baseURL: http://llama.procfab-local-model.svc:8080/v1
  model: smollm2
  price: {input: 0.10, output: 0.40, cachedInput: 0.01}
  contextWindow: 8192
  maxOutputTokens: 256
---
apiVersion: procfab.dev/v1alpha1
kind: ModelEndpoint
metadata: {name: local-anthropic}
spec:
  api: Anthropic
  baseURL: http://llama.procfab-local-model.svc:8080
  model: smollm2
  price: {input: 0.10, output: 0.40, cachedInput: 0.01}
  contextWindow: 8192
  maxOutputTokens: 256
