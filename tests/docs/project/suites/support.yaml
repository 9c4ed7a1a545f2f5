name: support
agent: support.agent:run
cases:
  - {id: refund, input: I want a refund for order 1234, tags: [billing], evaluators: [{contains: "1234"}]}
  - {id: refund-old-order, input: A refund for order 7 from last year, tags: [slow], evaluators: [{contains: "7"}]}
  - {id: status, input: Where is order 55 now, expected: Order 55 has shipped}
  - {id: greeting, input: Good morning, evaluators: [{contains: Hello}]}
