# An agent with one tool, which is another contract. Each process speaks a different API to the same local model.
apiVersion: procfab.dev/v1alpha1
kind: TaskContract
metadata: {name: weather}
spec:
  task: Get the current weather in a city.
  context:
    inputSchema: {type: object, required: [city], properties: {city: {type: string}}}
  worker:
    script: |
      def on_input(ctx, input):
          return f"It is 7 degrees in {input['city']}. Now tell me in words how warm it is."
---
apiVersion: procfab.dev/v1alpha1
kind: TaskContract
metadata: {name: assistant}
spec:
  task: You are a helpful assistant.
  capabilities:
    models: [local, local-responses, local-anthropic]
    delegates: [{contract: weather}]
---
apiVersion: procfab.dev/v1alpha1
kind: AgentProcess
metadata: {name: by-chat-completions}
spec: {contract: assistant, model: local, input: "Weather in Oslo? Use the tool."}
---
apiVersion: procfab.dev/v1alpha1
kind: AgentProcess
metadata: {name: by-responses}
spec: {contract: assistant, model: local-responses, input: "Weather in Oslo? Use the tool."}
---
apiVersion: procfab.dev/v1alpha1
kind: AgentProcess
metadata: {name: by-messages}
spec: {contract: assistant, model: local-anthropic, input: "Weather in Oslo? Use the tool."}
