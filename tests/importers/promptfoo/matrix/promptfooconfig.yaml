description: Prompt files of three kinds on two vendors, with filters
prompts:
  - file://prompts/styles.txt
  - {id: file://prompts/chat.json, label: chat}
  - {id: file://prompts/chat.yaml, label: yaml}
providers:
  - {id: openai:chat:gpt-4o-mini, label: mini, config: {temperature: 0.3}}
  - {id: anthropic:messages:claude-haiku-4-5, label: haiku, prompts: [chat]}
tests: [file://cases/*.yaml, file://cases/more.jsonl]
