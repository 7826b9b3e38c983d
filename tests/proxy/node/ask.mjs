// Asks each API, whole and streamed, with the system prompt given. Prints the six replies.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const system = process.argv[2];
const said = { role: "user", content: "My chest aches when I climb stairs." };
const openai = new OpenAI({ maxRetries: 0 });
const anthropic = new Anthropic({ maxRetries: 0 });

const chat = { model: "m", messages: [{ role: "system", content: system }, said] };
const responses = { model: "m", instructions: system, input: [said] };
const messages = { model: "m", system, messages: [said], max_tokens: 9 };

const replies = [
  (await openai.chat.completions.create(chat)).choices[0].message.content,
  await openai.chat.completions.stream(chat).finalContent(),
  (await openai.responses.create(responses)).output_text,
  (await openai.responses.stream(responses).finalResponse()).output[0].content[0].text,
  (await anthropic.messages.create(messages)).content[0].text,
  await anthropic.messages.stream(messages).finalText(),
];
console.log(JSON.stringify(replies));
