"""Calling a model's tools by their route."""


def names(conversation):
    return [tool["function"]["name"] for tool in conversation.items("tools")]


def call(conversation, tool, **arguments):
    result = conversation.post(f"tools/{tool}", arguments)
    assert not result["is_error"], result["text"]
    return result["text"]


def problem(conversation, tool, **arguments):
    result = conversation.post(f"tools/{tool}", arguments)
    assert result["is_error"] and result["error"]["detail"] in result["text"], result.json
    return result["error"]


def refusal(conversation, tool, **arguments):
    return problem(conversation, tool, **arguments)["code"]


class Held:
    """A call that waits for approval."""

    def __init__(self, conversation, tool, key="once", **arguments):
        self.conversation = conversation
        self._request = {"body": arguments, "headers": {"Idempotency-Key": key}}
        self._path = f"tools/{tool}"
        self.run = self.again(expect=202)["run"]
        self.url = f"runs/{self.run['id']}"

    def again(self, **options):
        return self.conversation.post(self._path, **self._request, **options)

    def outcome(self):
        return self.again(query={"wait_s": 120}, expect=200)

    def decide(self, decision):
        self.conversation.post(f"{self.url}/approval", {"decision": decision})
        return self.outcome()
