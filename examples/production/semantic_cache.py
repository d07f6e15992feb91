"""A cache that answers a question like an earlier one, and keeps tenants apart."""

import hashlib

from pytest_advisors import Advisor, Document, Filter


class SemanticCache(Advisor):
    """List it after memory, so that it sees the history and a cached answer is remembered.

    A tenant's users share its answers. If answers depend on the user, put the user in `scope` too.

    Args:
        store: A VectorStore for the cache alone. Delete from it when the answers go stale.
        scope: The context keys that must be equal for an answer to be reused.
        threshold: How alike two questions must be. Tune it on your embedding model.
    """

    def __init__(self, store, scope=("tenant",), threshold=0.95):
        self.store, self.requires, self.threshold = store, tuple(scope), threshold

    async def advise(self, request, chain):
        dialogue = [each for each in request.prompt.messages if each.role != "system"]
        if len(dialogue) != 1 or dialogue[0].media:
            return await chain.skip(request, "the answer depends on more than the question")
        shelf = self.shelf(request, chain.output)
        hits = await chain.run(
            self.store.search, request.user_text, 1, self.threshold, Filter.eq("shelf", shelf)
        )
        if hits:
            return request.reply(hits[0].metadata["answer"])
        response = await chain.next(request)
        # An answer that could use tools may go stale at once, or stand for an action.
        if response.text and response.finish_reason == "stop" and not response.request.prompt.tools:
            entry = Document(request.user_text, metadata={"shelf": shelf, "answer": response.text})
            chain.on_success(lambda _: chain.run(self.store.add, [entry]))
        return response

    def shelf(self, request, output):
        """All that shapes the answer besides the question. A missing tenant is a KeyError."""
        owner = [request.context[key] for key in self.requires]
        instructions = [each.text for each in request.prompt.messages if each.role == "system"]
        settings = sorted(request.prompt.options.items()), request.prompt.tools, output
        return hashlib.sha256(ascii((owner, instructions, settings)).encode()).hexdigest()
