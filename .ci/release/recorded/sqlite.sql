BEGIN TRANSACTION;
CREATE TABLE conversation_history (
	conversation_id TEXT NOT NULL, 
	message_index INTEGER NOT NULL, 
	message_type TEXT NOT NULL, 
	content TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	details TEXT NOT NULL, 
	PRIMARY KEY (conversation_id, message_index)
);
INSERT INTO "conversation_history" VALUES('samtale/æ:1',0,'system','Answer briefly.','2026-01-01 00:00:00.000000','{"version": 1, "role": "system"}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',1,'user','Tromsø, 你好 🙂 {braces} ''single'' "double" 100% \ 
	end ','2026-01-01 00:00:00.000000','{"version": 1, "role": "user", "media": [{"mime_type": "image/png", "data": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}, {"url": "https://example.com/bl\u00e5b\u00e6r.jpg"}], "metadata": {"\u6765\u6e90": "caf\u00e9", "n": 3, "share": 0.5, "ok": true, "none": null, "in": {"a": [1, "\u00f8"]}}}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',2,'assistant','Let me look.','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant", "tool_calls": [{"id": "call_1", "name": "weather", "arguments": {"city": "\u5317\u4eac", "days": [1, 2]}}, {"id": "call_2", "name": "clock"}, {"id": "call_3", "name": "weather", "unparsed": "{\"city\": \"Troms"}]}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',3,'tool','晴, 21 °C','2026-01-01 00:00:00.000000','{"version": 1, "role": "tool", "tool_call_id": "call_1"}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',4,'tool','','2026-01-01 00:00:00.000000','{"version": 1, "role": "tool", "tool_call_id": "call_2"}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',5,'tool','Not JSON.','2026-01-01 00:00:00.000000','{"version": 1, "role": "tool", "tool_call_id": "call_3"}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',6,'assistant','','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant", "tool_calls": [{"id": "call_4", "name": "clock"}]}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',7,'tool','12:00','2026-01-01 00:00:00.000000','{"version": 1, "role": "tool", "tool_call_id": "call_4"}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',8,'assistant','A map.','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant", "media": [{"mime_type": "image/png", "data": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}], "metadata": {"model": "m"}}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',9,'user','A text column cannot hold �.','2026-01-01 00:00:00.000000','{"version": 1, "role": "user", "text": "A text column cannot hold \u0000."}');
INSERT INTO "conversation_history" VALUES('samtale/æ:1',10,'assistant','','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant"}');
INSERT INTO "conversation_history" VALUES('summarized',0,'system','Åse likes <tea>.','2026-01-01 00:00:00.000000','{"version": 1, "role": "system", "metadata": {"advisors_summary": true}}');
INSERT INTO "conversation_history" VALUES('summarized',1,'user','And you?','2026-01-01 00:00:00.000000','{"version": 1, "role": "user"}');
INSERT INTO "conversation_history" VALUES('summarized',2,'assistant','Noted.','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant"}');
INSERT INTO "conversation_history" VALUES('Bl%C3%A5%20AS/c%2F1',0,'user','Hvor er pakken?','2026-01-01 00:00:00.000000','{"version": 1, "role": "user"}');
INSERT INTO "conversation_history" VALUES('Bl%C3%A5%20AS/c%2F1',1,'assistant','På vei.','2026-01-01 00:00:00.000000','{"version": 1, "role": "assistant"}');
CREATE TABLE token_usage (
	user_id TEXT NOT NULL, 
	day DATE NOT NULL, 
	conversation_id TEXT NOT NULL, 
	prompt_tokens BIGINT NOT NULL, 
	completion_tokens BIGINT NOT NULL, 
	total_tokens BIGINT NOT NULL, 
	requests BIGINT NOT NULL, 
	version INTEGER NOT NULL, 
	PRIMARY KEY (user_id, day, conversation_id)
);
INSERT INTO "token_usage" VALUES('Åse:1','2026-01-01','samtale/æ:1',8589934602,6,8589934610,3,1);
INSERT INTO "token_usage" VALUES('Åse:1','2026-01-01','',100,50,150,1,1);
INSERT INTO "token_usage" VALUES('Åse:1','2026-01-31','other',1000,500,1500,4,1);
INSERT INTO "token_usage" VALUES('someone else','2026-01-01','samtale/æ:1',3,4,7,1,1);
COMMIT;
