"""The kinds of case that `generate` asks a model for."""

KINDS = {
    "reworded": "Say the same thing in other words. Keep every name and number.",
    "constrained": "Make it harder by adding one realistic constraint.",
    "multistep": "Extend it so that answering takes one more step.",
    "comparison": "Turn it into a request to compare two things.",
    "hypothetical": 'Turn it into a "what if" question.',
}
