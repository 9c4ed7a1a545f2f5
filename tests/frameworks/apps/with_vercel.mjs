import { text } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const INSTRUCTIONS = "You answer questions about orders. Always quote the order number.";
const STATUSES = { "1001": "shipped", "1002": "delayed" };

const result = await generateText({
  model: openai("gpt-4.1-mini"),
  system: INSTRUCTIONS,
  prompt: await text(process.stdin),
  stopWhen: stepCountIs(5),
  tools: {
    lookup_order: tool({
      description: "Look up the status of an order.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: async ({ order_id }) => STATUSES[order_id] ?? "unknown",
    }),
  },
});
console.log(result.text);
