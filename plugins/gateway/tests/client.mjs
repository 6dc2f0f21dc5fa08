// Streams, structured output, embeddings and a tool loop, with the official package. Prints what each gave.
import OpenAI from "openai";

const [baseURL, apiKey] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey, maxRetries: 0 });
const messages = [{ role: "user", content: "Hi" }];
const schema = { type: "object", properties: { name: { type: "string" } } };
const response_format = { type: "json_schema", json_schema: { name: "city", schema } };
const weather = { name: "weather", parameters: { type: "object", properties: {} }, function: () => "sunny" };
const tools = [{ type: "function", function: weather }];

const results = [
  await client.chat.completions.stream({ model: "chat", messages }).finalContent(),
  (await client.responses.stream({ model: "chat", input: "Hi" }).finalResponse()).output[0].content[0].text,
  (await client.chat.completions.parse({ model: "chat", messages, response_format })).choices[0].message.parsed,
  (await client.embeddings.create({ model: "vectors", input: ["a"] })).data[0].embedding,
  await client.chat.completions.runTools({ model: "claude", messages, tools, stream: true }).finalContent(),
];
console.log(JSON.stringify(results));
