# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentmessages.procfab.dev
spec:
  group: procfab.dev
  scope: Namespaced
  names:
    kind: AgentMessage
    plural: agentmessages
    singular: agentmessage
    shortNames:
    - amsg
    categories:
    - procfab
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Process
      type: string
      jsonPath: .spec.process
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: A request to a living AgentProcess.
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
              process:
                description: The AgentProcess to ask, in this namespace. It need not exist yet.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: process is immutable; delete the object and create it again
                  rule: self == oldSelf
              input:
                description: Any JSON. Immutable.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              ttlAfterFinished:
                maxLength: 32
                pattern: ^([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h|d)){1,5}$
                type: string
                description: Deletes the object this long after it is answered. A GitOps tool would create and send it again.
            required:
            - process
            type: object
            description: A request to a living AgentProcess.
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
              reason:
                type: string
                description: Why it is in this phase, in one stable CamelCase word.
              message:
                type: string
                description: The cause, and the remedy where there is one.
              result:
                description: The last answer. Absent above 32 KiB, or with an integer beyond 64 bits.
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              resultBytes:
                type: integer
                description: The size of the last answer as JSON.
              logTail:
                type: string
                description: The end of the worker's log at the last failure.
              attempts:
                type: integer
                description: Attempts at the latest request.
              usage:
                properties:
                  tokens:
                    description: 'Model tokens. Default: 0.'
                    type: integer
                  usd:
                    description: 'US dollars, as an exact decimal. Default: 0.'
                    type: string
                  toolCalls:
                    description: 'MCP tool calls. Default: 0.'
                    type: integer
                  children:
                    description: 'Processes spawned. Default: 0.'
                    type: integer
                  turns:
                    description: 'Turns taken. Default: 0.'
                    type: integer
                type: object
                description: What it has spent, with its descendants.
              finishedAt:
                format: date-time
                type: string
                description: When it ended.
              store:
                type: string
                description: The ID of the store that wrote this status.
              phase:
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                type: string
                description: The request's phase.
            type: object
            description: What the operator has seen.
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name is used in labels, so it has at most 63 characters
