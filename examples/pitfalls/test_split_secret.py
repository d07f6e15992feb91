"""A redactor that works chunk by chunk misses a secret that is cut in two."""

from pytest_advisors import Advisor, ChatClient, FakeChatModel, assert_stream_parity


class ChunkRedactor(Advisor):
    async def advise(self, request, chain):
        return await chain.next(
            request, on_chunk=lambda chunk: chain.emit(chunk.text.replace("hunter2", "***"))
        )


class WordRedactor(Advisor):
    async def advise(self, request, chain):
        unfinished = ""

        async def whole_words(chunk):
            nonlocal unfinished
            text = unfinished + chunk.text
            cut = len(text) if chunk.finish_reason else text.rfind(" ") + 1
            unfinished = text[cut:]
            await chain.emit(text[:cut].replace("hunter2", "***"))

        return await chain.next(request, on_chunk=whole_words)


def check(redactor):
    assert_stream_parity(lambda: ChatClient(FakeChatModel("It is hunter2."), [redactor]), "Key?")


def test_the_fault(fails_with):
    with fails_with("""
        call and stream with replies cut after every character part at ChunkRedactor
    """):
        check(ChunkRedactor())


def test_the_mended_chain():
    check(WordRedactor())
