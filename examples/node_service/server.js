// A chat service in the shape that Spring AI services have: GET /chat and GET /stream, each with
// ?message=...&conversationId=... With --shared-history it has a fault for the audit to find.
import { createServer } from "node:http";
import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
const histories = new Map();
const sharesHistory = process.argv.includes("--shared-history");

async function* answer(text, conversationId) {
  const key = sharesHistory ? "default" : conversationId;
  if (!histories.has(key)) histories.set(key, []);
  const history = histories.get(key);
  const question = { role: "user", content: text };
  const messages = [{ role: "system", content: "Be brief." }, ...history.slice(-10), question];
  let content = "";
  const chunks = await client.chat.completions.create({ model: "gpt-5-mini", messages, stream: true });
  for await (const chunk of chunks) {
    const piece = chunk.choices[0]?.delta.content ?? "";
    content += piece;
    if (piece) yield piece;
  }
  if (content) history.push(question, { role: "assistant", content });
}

createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://localhost");
  const pieces = answer(searchParams.get("message"), searchParams.get("conversationId"));
  try {
    if (pathname === "/stream") {
      response.writeHead(200, { "content-type": "text/event-stream" });
      for await (const text of pieces) response.write(`data: ${JSON.stringify({ text })}\n\n`);
      response.end();
    } else {
      let text = "";
      for await (const piece of pieces) text += piece;
      response.writeHead(200, { "content-type": "text/plain; charset=utf-8" }).end(text);
    }
  } catch {
    if (response.headersSent) response.end("event: error\ndata: The model failed.\n\n");
    else response.writeHead(502).end("The model failed.");
  }
}).listen(Number(process.env.PORT ?? 8080), "127.0.0.1");
