version: 1
replies:
- text: "Tromsø, 你好 \U0001F642 {braces} 'single' \"double\" 100% \\ \r\n\tend "
  usage:
    prompt_tokens: 7
    completion_tokens: 3
    total_tokens: 12
- text: "Let me look."
  tool_calls:
  - id: call_1
    name: weather
    arguments:
      city: "北京"
      days:
      - 1
      - 2
  - id: call_2
    name: clock
  - id: call_3
    name: weather
    unparsed: "{\"city\": \"Troms"
  usage:
    prompt_tokens: 20
    completion_tokens: 9
    total_tokens: 29
- text: "1e5"
  finish_reason: length
  usage: null
- failure: 429
- chunks:
  - "你"
  - "好 "
  - "TRUE"
  usage:
    prompt_tokens: 2
    completion_tokens: 3
    total_tokens: 5
- chunks:
  - "Cut "
  - "off "
  fail_after: 2
