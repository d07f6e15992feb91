SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.conversation_history (
    conversation_id text NOT NULL,
    message_index integer NOT NULL,
    message_type text NOT NULL,
    content text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    details text NOT NULL
);
CREATE TABLE public.token_usage (
    user_id text NOT NULL,
    day date NOT NULL,
    conversation_id text NOT NULL,
    prompt_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    total_tokens bigint NOT NULL,
    requests bigint NOT NULL,
    version integer NOT NULL
);
CREATE TABLE public.vector_store (
    id text NOT NULL,
    content text NOT NULL,
    metadata jsonb NOT NULL,
    embedding public.vector(32) NOT NULL
);
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 0, 'system', 'Answer briefly.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "system"}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 1, 'user', 'Tromsø, 你好 🙂 {braces} ''single'' "double" 100% \ 
	end ', '2026-01-01 00:00:00+00', '{"version": 1, "role": "user", "media": [{"mime_type": "image/png", "data": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}, {"url": "https://example.com/bl\u00e5b\u00e6r.jpg"}], "metadata": {"\u6765\u6e90": "caf\u00e9", "n": 3, "share": 0.5, "ok": true, "none": null, "in": {"a": [1, "\u00f8"]}}}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 2, 'assistant', 'Let me look.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant", "tool_calls": [{"id": "call_1", "name": "weather", "arguments": {"city": "\u5317\u4eac", "days": [1, 2]}}, {"id": "call_2", "name": "clock"}, {"id": "call_3", "name": "weather", "unparsed": "{\"city\": \"Troms"}]}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 3, 'tool', '晴, 21 °C', '2026-01-01 00:00:00+00', '{"version": 1, "role": "tool", "tool_call_id": "call_1"}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 4, 'tool', '', '2026-01-01 00:00:00+00', '{"version": 1, "role": "tool", "tool_call_id": "call_2"}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 5, 'tool', 'Not JSON.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "tool", "tool_call_id": "call_3"}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 6, 'assistant', '', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant", "tool_calls": [{"id": "call_4", "name": "clock"}]}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 7, 'tool', '12:00', '2026-01-01 00:00:00+00', '{"version": 1, "role": "tool", "tool_call_id": "call_4"}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 8, 'assistant', 'A map.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant", "media": [{"mime_type": "image/png", "data": "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZHSElKS0xNTk9QUVJTVFVWV1hZWltcXV5fYGFiY2RlZmdoaWprbG1ub3BxcnN0dXZ3eHl6e3x9fn+AgYKDhIWGh4iJiouMjY6PkJGSk5SVlpeYmZqbnJ2en6ChoqOkpaanqKmqq6ytrq+wsbKztLW2t7i5uru8vb6/wMHCw8TFxsfIycrLzM3Oz9DR0tPU1dbX2Nna29zd3t/g4eLj5OXm5+jp6uvs7e7v8PHy8/T19vf4+fr7/P3+/w=="}], "metadata": {"model": "m"}}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 9, 'user', 'A text column cannot hold �.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "user", "text": "A text column cannot hold \u0000."}');
INSERT INTO public.conversation_history VALUES ('samtale/æ:1', 10, 'assistant', '', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant"}');
INSERT INTO public.conversation_history VALUES ('summarized', 0, 'system', 'Åse likes <tea>.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "system", "metadata": {"advisors_summary": true}}');
INSERT INTO public.conversation_history VALUES ('summarized', 1, 'user', 'And you?', '2026-01-01 00:00:00+00', '{"version": 1, "role": "user"}');
INSERT INTO public.conversation_history VALUES ('summarized', 2, 'assistant', 'Noted.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant"}');
INSERT INTO public.conversation_history VALUES ('Bl%C3%A5%20AS/c%2F1', 0, 'user', 'Hvor er pakken?', '2026-01-01 00:00:00+00', '{"version": 1, "role": "user"}');
INSERT INTO public.conversation_history VALUES ('Bl%C3%A5%20AS/c%2F1', 1, 'assistant', 'På vei.', '2026-01-01 00:00:00+00', '{"version": 1, "role": "assistant"}');
INSERT INTO public.token_usage VALUES ('Åse:1', '2026-01-01', 'samtale/æ:1', 8589934602, 6, 8589934610, 3, 1);
INSERT INTO public.token_usage VALUES ('Åse:1', '2026-01-01', '', 100, 50, 150, 1, 1);
INSERT INTO public.token_usage VALUES ('Åse:1', '2026-01-31', 'other', 1000, 500, 1500, 4, 1);
INSERT INTO public.token_usage VALUES ('someone else', '2026-01-01', 'samtale/æ:1', 3, 4, 7, 1, 1);
INSERT INTO public.vector_store VALUES ('awkward', 'Tromsø, 你好 🙂 {braces} ''single'' "double" 100% \ 
	end ', '{"n": 3, "in": {"a": [1, "ø"]}, "ok": true, "none": null, "share": 0.5, "来源": "café"}', '[0,0,0,0,0,0,0,0,0,0,0,0.33333334,0,0.33333334,0.33333334,0,0,0,0.33333334,0,0,0,0.33333334,0,0,0,0,0,0.33333334,0.33333334,0.33333334,0.33333334]');
INSERT INTO public.vector_store VALUES ('ab8cf18957bb31a4', 'Refunds take five days.', '{"year": 2026}', '[0,0,0.5,0,0,0,0.5,0,0,0,0,0,0,0,0,0,0,0.5,0,0,0,0,0,0,0,0.5,0,0,0,0,0,0]');
INSERT INTO public.vector_store VALUES ('保修', '保修期为两年。', '{}', '[0.2773501,0,0,0,0.5547002,0,0,0,0,0,0,0,0,0,0,0,0.2773501,0,0,0.2773501,0.2773501,0.2773501,0,0,0,0,0,0,0.2773501,0.2773501,0.2773501,0.2773501]');
INSERT INTO public.vector_store VALUES ('7694449858a4d1f9', 'My cat is called Blåbær.', '{"advisors_role": "user", "advisors_user": "Bl%C3%A5%20AS/%C3%85se%3A1", "advisors_memory": 1, "advisors_conversation": "Bl%C3%A5%20AS/c%2F1"}', '[0,0,0,0,0,0,0,0,0.4472136,0,0,0,0,0,0,0.4472136,0,0,0.4472136,0,0,0,0.4472136,0,0,0,0,0.4472136,0,0,0,0]');
INSERT INTO public.vector_store VALUES ('32e1e5c13a0481cb', 'A fine name.', '{"advisors_role": "assistant", "advisors_user": "Bl%C3%A5%20AS/%C3%85se%3A1", "advisors_memory": 1, "advisors_conversation": "Bl%C3%A5%20AS/c%2F1"}', '[0,0,0,0,0,0,0,0,0,0.57735026,0,0,0,0,0,0.57735026,0,0,0,0,0,0,0,0,0,0,0.57735026,0,0,0,0,0]');
ALTER TABLE ONLY public.conversation_history
    ADD CONSTRAINT conversation_history_pkey PRIMARY KEY (conversation_id, message_index);
ALTER TABLE ONLY public.token_usage
    ADD CONSTRAINT token_usage_pkey PRIMARY KEY (user_id, day, conversation_id);
ALTER TABLE ONLY public.vector_store
    ADD CONSTRAINT vector_store_pkey PRIMARY KEY (id);
CREATE INDEX vector_store_embedding ON public.vector_store USING hnsw (embedding public.vector_cosine_ops);
CREATE INDEX vector_store_metadata ON public.vector_store USING gin (metadata);
