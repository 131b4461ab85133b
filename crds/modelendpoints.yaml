# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelendpoints.procfab.dev
spec:
  group: procfab.dev
  scope: Cluster
  names:
    kind: ModelEndpoint
    plural: modelendpoints
    singular: modelendpoint
    shortNames:
    - mend
    categories:
    - procfab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: API
      type: string
      jsonPath: .spec.api
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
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
        description: A model that contracts may be granted.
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
              api:
                description: The API that it speaks.
                enum:
                - OpenAI
                - Anthropic
                type: string
              baseURL:
                description: The API's base URL, as its official SDK takes it.
                maxLength: 2048
                pattern: ^https?://[^\s/@?#]+(/[^\s#]*)?$
                type: string
              model:
                description: The provider's name for the model.
                maxLength: 256
                minLength: 1
                type: string
              dialect:
                description: 'Which of OpenAI''s APIs `ctx.chat` and the built-in agent speak. Auto starts with chat completions,
                  and changes

                  to Responses when the provider asks for Responses. Default: Auto.'
                enum:
                - Auto
                - Chat
                - Responses
                type: string
              parameters:
                description: Body fields for the calls that do not set them, such as `reasoning_effort`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              price:
                properties:
                  input:
                    description: For input tokens.
                    x-kubernetes-preserve-unknown-fields: true
                  output:
                    description: For output tokens, reasoning included.
                    x-kubernetes-preserve-unknown-fields: true
                  cachedInput:
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'For input tokens read from the provider''s cache. Default: `input`.'
                  cacheWrite:
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'For input tokens written to the provider''s cache. Default: 1.25 times `input`.'
                required:
                - input
                - output
                type: object
                description: US dollars for a million tokens. A `usd` budget needs it.
              contextWindow:
                maximum: 1000000000
                minimum: 1
                type: integer
                description: 'Tokens that the model can hold. The built-in agent compacts its conversation near this, and
                  a call that sets

                  no output limit is given at most half.'
              maxOutputTokens:
                maximum: 1000000
                minimum: 1
                type: integer
                description: 'The most that one call may generate. Default: no cap, and up to 32,000 for a call that sets
                  no limit.'
              passThrough:
                description: Request fields, tool types and content types to allow although budgets may miss what they cost.
                items:
                  type: string
                maxItems: 64
                type: array
            required:
            - api
            - baseURL
            - model
            type: object
            x-kubernetes-validations:
            - message: 'only api: OpenAI has dialects'
              rule: self.api == 'OpenAI' || !has(self.dialect) || self.dialect == 'Auto'
            description: A model that contracts may be granted.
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
            type: object
            description: What the operator has seen.
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name is used in labels, so it has at most 63 characters
