"""The scripted LM in AutoQual's roles. A hypothesis's last word says what its tool looks for."""

import re

from scripted import Script, answer

INSIGHT = "Complaints matter, and colours do not."
FIXED = "Look for the word itself."


def judged(word):
    return f"How much the text is about {word}."


def counted(word):
    return f"The number of times that the text has {word}."


def field(request, name):
    found = re.search(rf"^{name}:\n(.*)", request.messages[-1].text, re.MULTILINE)
    return found[1] if found else ""


def sought(request):
    return re.findall(r"\w+", field(request, "Property"))[-1]


def listing(request, properties):
    limits = request.config.response_format["schema"]["properties"]["properties"]
    return {"properties": (properties * limits["minItems"])[: limits["maxItems"]]}


class AgentScript(Script):
    """Contrasts find "refund", personas find colours, and only a reflection finds "broken".

    `bodies` gives the code to write for a word, in place of counting it.
    """

    bodies = {}  # noqa: RUF012

    def persona_lister(self, request):
        count = request.config.response_format["schema"]["properties"]["personas"]["minItems"]
        return {
            "personas": [{"job": f"Expert {at}", "looks_at": "Colours."} for at in range(count)]
        }

    def hypothesiser(self, request):
        text = request.messages[-1].text
        if text.startswith("Draft list:"):
            return listing(request, re.findall(r"^- (.*)", text, re.MULTILINE))
        if text.startswith("Earlier tasks:"):
            return listing(request, [judged(x) for x in re.findall(r"(\w+)\. \(\d", text)])
        if "Examples:" in text:
            return listing(request, [judged("refund")])
        return listing(request, [counted(word) for word in ("red", *self.bodies)])

    def search_reflector(self, request):
        return {"insight": INSIGHT} | listing(request, [counted("broken"), judged("refund")])

    def tool_chooser(self, request):
        return {"tool": "CODE" if "The number of" in field(request, "Property") else "PROMPT"}

    def code_writer(self, request):
        body = self.bodies.get(word := sought(request), f"return text.count('{word}')")
        return {"code": f"def measure(text):\n    {body}"}

    def rubric_writer(self, request):
        anchors = {"at_1": "Not at all.", "at_5": "Somewhat.", "at_10": "Wholly."}
        return {"question": f"How much is it about {sought(request)}?", **anchors}

    def tool_checker(self, request):
        return {"is_sound": True, "advice": ""}

    def answerer(self, request):
        if not request.messages[-1].text.startswith("Question:"):
            return super().answerer(request)
        word = re.search(r"(\w+)\?", request.messages[-1].text)[1]
        return answer({"9": 0.5, "7": 0.5} if word in field(request, "Text") else {"0": 1.0})
