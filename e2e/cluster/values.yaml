# How the development install differs from the chart's defaults. `up` adds the images' tags.
image: {repository: localhost/procfab-operator}
worker:
  image: {repository: localhost/procfab-worker}
  heartbeatTimeout: 15s # so that the test of a hung worker is short
ceiling:
  egress:
    - {to: [{ipBlock: {cidr: 203.0.113.0/24}}], ports: [{port: 443}]} # a range reserved for documentation
  hosts: ["*.svc.cluster.local", "*.svc.cluster.local:8000"]
  hostRanges: [10.96.0.0/16] # Services, and not pods
  namespaces:
    incident-response: # as in examples/incident/values.yaml
      kubernetes:
        - {namespaces: [shop], apiGroups: [""], resources: [pods, pods/log, events], verbs: [get, list]}
        - {namespaces: [shop], apiGroups: [apps], resources: [deployments, replicasets], verbs: [get, list]}
        - {namespaces: [shop], apiGroups: [apps], resources: [deployments], resourceNames: [checkout], verbs: [patch]}
    e2e-writable:
      kubernetes:
        - {apiGroups: [""], resources: [configmaps], verbs: [create, update, delete]}
        - {apiGroups: [apps], resources: [deployments], verbs: [patch]}
        - {apiGroups: [procfab.dev], resources: [agentmessages], verbs: [patch]}
    e2e-trusted:
      kubernetes:
        - {namespaces: ["*"], apiGroups: [""], resources: [nodes, configmaps], verbs: [get]}
      egress:
        - to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: db}}}]
