"""Tool search: a model with many tools is shown only those that it has looked for."""

from pytest_advisors import Advisor, Document, ToolCallingAdvisor, tool


class ToolSearch(Advisor):
    """Stands inside the tool loop, which runs only the tools that the model was offered."""

    def __init__(self, tools, store, top_k):
        self.store, self.top_k = store, top_k
        self.searched = {each.name for each in tools}
        store.add([Document(f"{each.name}: {each.description}", id=each.name) for each in tools])

    @tool
    def find_tools(self, need: str) -> str:
        """Finds the tools for a need. You can call them from your next step on."""
        hits = self.store.search(need, self.top_k, threshold=0.1)
        return "\n".join(hit.id for hit in hits) or "Nothing was found. Try other words."

    def before(self, request):
        # The messages say what was found, so the advisor keeps no request's state.
        found, searches = set(), set()
        for message in request.prompt.messages:
            if message.role == "assistant":
                searches = {call.id for call in message.tool_calls if call.name == "find_tools"}
            elif message.tool_call_id in searches:
                found.update(message.text.splitlines())
        hidden = self.searched - found
        return request.with_tools(each for each in request.prompt.tools if each.name not in hidden)


def searchable(tools, store, top_k=3):
    """The advisors that let a model find and run these Tools. `store` is for their descriptions."""
    search = ToolSearch(tools, store, top_k)
    return [ToolCallingAdvisor([search.find_tools, *tools]), search]
