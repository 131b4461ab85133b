# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolservers.procfab.dev
spec:
  group: procfab.dev
  scope: Cluster
  names:
    kind: ToolServer
    plural: toolservers
    singular: toolserver
    shortNames:
    - tsrv
    categories:
    - procfab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: URL
      type: string
      jsonPath: .spec.url
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Tools
      type: integer
      jsonPath: .status.toolCount
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: An MCP server whose tools contracts may be granted.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              credential:
                properties:
                  name:
                    description: A Secret in the operator's namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  key:
                    description: The key within it.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  header:
                    maxLength: 128
                    pattern: ^[-A-Za-z0-9_]+$
                    type: string
                    description: 'The header that carries it. Default: `x-api-key` for an Anthropic key, otherwise `Authorization`,
                      as a bearer

                      token.'
                  oauth:
                    properties:
                      tokenURL:
                        description: The token endpoint. An `audience` or a `resource` in its query is sent in the form.
                        maxLength: 2048
                        pattern: ^https?://[^\s/@?#]+(/[^\s#]*)?$
                        type: string
                      clientID:
                        description: The client that the secret belongs to.
                        maxLength: 512
                        minLength: 1
                        type: string
                      scopes:
                        description: The scopes to ask for.
                        items:
                          maxLength: 512
                          pattern: ^[ -~]+$
                          type: string
                        maxItems: 64
                        type: array
                    required:
                    - tokenURL
                    - clientID
                    type: object
                    description: Makes the key a client secret, which the gateway exchanges for access tokens by OAuth client
                      credentials.
                required:
                - name
                - key
                type: object
                description: What the gateway authenticates with. It never reaches a pod.
              headers:
                additionalProperties:
                  maxLength: 4096
                  pattern: ^[ -~]*$
                  type: string
                description: Further headers for every call.
                maxProperties: 32
                type: object
              caBundle:
                type: string
                description: PEM certificates to trust instead of the public ones, as they are or in base64.
              namespaces:
                items:
                  type: string
                maxItems: 256
                type: array
                description: 'The namespaces that may use it, as globs. Default: all.'
              timeout:
                description: 'The longest that one call may take. Default: 10m.'
                maxLength: 32
                pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5}$
                type: string
                x-kubernetes-validations:
                - message: must be above zero
                  rule: self.matches('[1-9]')
              url:
                description: An MCP server's streamable HTTP address.
                maxLength: 2048
                pattern: ^https?://[^\s/@?#]+(/[^\s#]*)?$
                type: string
            required:
            - url
            type: object
            description: An MCP server whose tools contracts may be granted.
          status:
            properties:
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
                default: -1
              conditions:
                description: '`Ready`, `Reconciling` and `Stalled` for GitOps tools; on a process or a message, `Complete`
                  and `Failed`.'
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                    reason:
                      description: Why, in one CamelCase word.
                      type: string
                    message:
                      description: Why, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation that it describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              toolCount:
                type: integer
                description: How many tools it offered when it last answered.
              tools:
                items:
                  type: string
                maxItems: 1000
                type: array
                description: The names of its tools, sorted.
              toolProblems:
                items:
                  properties:
                    name:
                      description: The tool's name, or its place in the list.
                      type: string
                    action:
                      description: What the gateway did about it.
                      enum:
                      - Mended
                      - LeftOut
                      type: string
                    message:
                      description: What is wrong with the server's entry.
                      type: string
                  required:
                  - name
                  - action
                  - message
                  type: object
                maxItems: 50
                type: array
                description: The entries of its list that were mended or left out.
            type: object
            description: What the operator has seen.
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name is used in labels, so it has at most 63 characters
