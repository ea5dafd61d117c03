"""Seeded apps that echo correctly, each with some of the habits that real apps have."""

import json
from dataclasses import dataclass, field
from random import Random

from mockclaude import MockClaude, redacted_thinking, thinking, tool_use
from mockclaude.api.http import HttpRequest, Progress
from tests.support import HEADERS, MODEL, SUMMARIZED, WEATHER, assistant, results_for, text_block, user

# These edit the prefix, which a model that binds its thinking refuses.
EDITS_THE_PREFIX = ("windows", "summaries", "clocks", "retrieved context", "retrieval in the system prompt", "repairs")
HABITS = (
    *("retries", "failed streams", "stopped streams", "regenerating", "branching", "few-shot", "side calls"),
    *("parallel users", "repeated questions", "canned replies", *EDITS_THE_PREFIX),
)
HAND_OFFS = "hand-offs"  # a habit that an app has only when it is asked to, so that it is measured apart
AGENTS = ("You are a helpful assistant.", "Answer as a pharmacist would.", "Deal with refunds.", "")
ROUTERS = ({"system": "Pick an agent."}, {"system": "Pick an agent.", "model": "claude-sonnet-4-6"})
ENGLISH = "the order ships on Monday and your refund was sent to a bank near Paris so please check it again later"
FRENCH = "le café est fermé mais l'hôtel & la gare sont très près d'ici <b> \"déjà\" 🙂 à bientôt"
CHINESE = "今天天气很好我们去公园散步吧订单已经发货请查收谢谢"
VOCABULARIES = [ENGLISH.split(), FRENCH.split(), list(CHINESE)]
SMALL_MODEL = "claude-haiku-4-5"


@dataclass
class Chat:
    name: str
    messages: list = field(default_factory=list)  # as the app stores them
    own: list = field(default_factory=list)  # the assistant messages that are no whole reply


class App:
    def __init__(self, seed, hands_off=False, **arguments):
        self.random = random = Random(seed)
        self.habits = set(random.sample(HABITS, random.choice([1, 1, 2, 3, 4, 6])))
        if hands_off:
            self.habits.add(HAND_OFFS)
        self.claude = MockClaude(seed=seed, **arguments)
        self.words = random.choice([*VOCABULARIES, VOCABULARIES[0]])
        self.thinks, self.uses_tools = random.random() < 0.5, random.random() < 0.5
        keeps_the_prefix = self.habits.isdisjoint((*EDITS_THE_PREFIX, "stopped streams", HAND_OFFS))
        binds = self.thinks and keeps_the_prefix and random.random() < 0.5
        self.model = "claude-fable-5-1" if binds else MODEL
        self.system = random.choice(["", "You are a helpful assistant."])
        self.window, self.context_style = random.choice([1, 2]), random.randrange(4)
        self.canned = [self.sentence() for _ in range(2)]
        self.examples = [user(self.sentence()), assistant(text_block(self.sentence()))] * ("few-shot" in self.habits)
        self.chats = [Chat(name) for name in ("Ann", "Bob", "Cy")[: 3 if "parallel users" in self.habits else 1]]
        self.replies = []  # of every chat

    def does(self, habit, chance=0.4):
        return habit in self.habits and self.random.random() < chance

    def sentence(self):
        words = self.random.choices(self.words, k=self.random.choice([4, 8, 8, 15, 40]))
        return ("" if self.words is VOCABULARIES[2] else " ").join(words) + self.random.choice(".?!")

    def script(self, may_call):
        random = self.random
        said = random.choice(self.canned) if self.does("canned replies", 0.7) else self.sentence()
        said += random.choice(["", "\n", "\n\n"])
        opening = [thinking(self.sentence() + "\n"), *[redacted_thinking()] * (random.random() < 0.15)] * self.thinks
        if not (may_call and self.uses_tools and random.random() < 0.5):
            return [*opening, said, *[self.sentence()] * (random.random() < 0.15)]
        calls = [tool_use("get_weather", {"location": self.sentence() + " "}) for _ in range(random.choice([1, 1, 2]))]
        return [*opening, *[said] * (random.random() < 0.5), *calls]

    def send(self, messages, **changes):
        """The content of the reply, as far as it was sent."""
        system = self.system
        if "clocks" in self.habits:
            system += f" It is {self.random.choice(['Monday', 'Friday'])}, 9:{len(self.claude.requests):02}."
        if "retrieval in the system prompt" in self.habits:
            system += f" Answer from these notes: {self.sentence()}"
        body = {"model": self.model, "max_tokens": 4096, "system": system or None, "messages": messages}
        body |= {"thinking": SUMMARIZED} if self.thinks else {}
        body |= {"tools": [WEATHER]} if self.uses_tools else {}
        body = {key: value for key, value in (body | changes).items() if value is not None}
        request = HttpRequest("POST", "/v1/messages", "", dict(HEADERS), json.dumps(body).encode())
        response = self.claude._double.handle(request)
        if response.on_progress:
            response.on_progress(Progress(1.0, ended=True))
        return (self.claude.requests[-1].response or {}).get("content")

    def ask(self, messages, script, **changes):
        self.claude.reply(script)
        return self.send(messages, **changes) or [text_block("(refused)")]

    def aside(self, prompt, answer, **changes):
        changes = {"system": None, "tools": None, "thinking": None, **changes}
        return self.ask(prompt if isinstance(prompt, list) else [user(prompt)], [answer], **changes)

    def visible(self, chat):
        """The messages of the chat's next request."""
        messages = chat.messages
        starts = [index for index, message in enumerate(messages) if isinstance(message["content"], str)]
        if "windows" in self.habits:
            messages = messages[starts[-self.window - 1 :][0] :]
        if "retrieved context" in self.habits:
            messages = self.with_context(messages)
        return [*self.examples, *messages]

    def with_context(self, messages):
        index = max(index for index, message in enumerate(messages) if isinstance(message["content"], str))
        question, documents = messages[index]["content"], f"<docs>{Random(len(messages[:index])).random()}</docs>"
        styles = [
            [user(f"{documents}\n\n{question}")],
            [user(f"Question: {question}\nContext: {documents}")],
            [user(text_block(documents), text_block(question))],
            [user(documents), user(question)],
        ]
        return [*messages[:index], *styles[self.context_style], *messages[index + 1 :]]

    def question(self, chat):
        if self.does("repeated questions", 0.6):
            return "Continue."
        return f"{self.sentence()} ({chat.name})"

    def answer(self, chat, may_call):
        """Gets one reply and stores it."""
        random, messages, script = self.random, self.visible(chat), self.script(may_call)
        if self.does("retries"):
            self.claude.error(529)
            self.send(messages)
        if self.does("failed streams"):
            self.claude.reply(
                random.choice([script, self.script(False)]), fault=random.choice(["drop", "error", "end"])
            )
            self.send(messages, stream=True)
        if self.does("stopped streams", 0.25):
            self.claude.reply(self.script(False), fault="end", at="in_text")
            arrived = "".join(block.get("text", "") for block in self.send(messages, stream=True) or [])
            chat.own.append(assistant(text_block(arrived + random.choice([" [stopped]", "…", "(cut)"]))))
            chat.messages.append(chat.own[-1])
            return
        attempts = [self.ask(messages, script, stream=random.random() < 0.3)]
        if self.does("regenerating"):
            attempts.append(self.ask(messages, self.script(may_call)))
        content = random.choice(attempts)
        if not results_for(content) and self.does("repairs"):
            again = random.choice(
                [
                    [*messages, assistant(*content), user("That is not valid. Try again.")],
                    [user(f"Improve this: {json.dumps(''.join(block.get('text', '') for block in content))}")],
                ]
            )
            content = self.ask(again, self.script(False))
        self.replies.append((chat, content))
        chat.messages.append(assistant(*content))

    def classify(self, chat):
        """Whether the app answers for itself."""
        question, label = chat.messages[-1]["content"], self.random.choice(["SPAM", "OK", "No"])
        # A classifier that is shown the app's own words where it once answered looks like a client that changed them.
        match self.random.randrange(3 if chat.own else 4):
            case 0:
                self.aside(question, label, model=SMALL_MODEL)
            case 1:
                self.aside(question, label, system="Classify the message.")
            case 2:
                self.aside(f"Is this spam? {question}", label)
            case 3:
                self.ask(self.visible(chat), [label], model=MODEL, system="Classify the last message.")
        return label != "OK" and question != "Continue."

    def hand_off(self):
        """To another system prompt, another model or both, with every reply passed on whole."""
        changes = self.random.choice(["system", "model", "system and model"])
        if "system" in changes:
            self.system = self.random.choice([agent for agent in AGENTS if agent != self.system])
        if "model" in changes:
            self.model = "claude-sonnet-5" if self.model == MODEL else MODEL

    def route(self, chat):
        """Asks a router, whose reply the chat does not keep. Returns whether a scripted turn answers the question."""
        question = chat.messages[-1]["content"]
        # As with a classifier, a router is not shown the app's own words where it once answered.
        messages = [user(question)] if chat.own else self.visible(chat)
        [*_, said] = self.ask(messages, self.script(False), **self.random.choice(ROUTERS))
        match self.random.choice(["left out", "quoted", "scripted turn"]):
            case "quoted":
                chat.messages[-1] = user(f"{question}\n\nThe router said: {said['text']}")
            case "scripted turn" if question != "Continue.":
                chat.own.append(assistant(text_block(self.sentence())))
                chat.messages.append(chat.own[-1])
                return True
        return False

    def summarise(self, chat):
        starts = [index for index, message in enumerate(chat.messages) if isinstance(message["content"], str)]
        old, kept = chat.messages[: starts[-1]], chat.messages[starts[-1] :]
        if self.random.random() < 0.5:
            summary = self.aside(f"Summarise: {json.dumps(old)}", self.sentence(), model=SMALL_MODEL)
        else:
            summary = self.ask([*self.examples, *old, user("Summarise this.")], self.script(False))
        as_reply = assistant(*summary)
        chat.own.append(as_reply)
        heads = [[user(f"So far: {summary[-1]['text']}")], [user("What was said?"), as_reply], [old[0], as_reply]]
        chat.messages = [*self.random.choice(heads), *kept]

    def take_turn(self, chat, stop_in_loop=False):
        questions = [index for index, message in enumerate(chat.messages) if isinstance(message["content"], str)]
        if len(questions) > 1 and self.does("branching"):
            chat.messages = chat.messages[: self.random.choice(questions[1:])]
        elif len(questions) > 1 and self.does("summaries"):
            self.summarise(chat)
        chat.messages.append(user(self.question(chat)))
        if self.does(HAND_OFFS):
            self.hand_off()
        if self.does(HAND_OFFS) and self.route(chat):
            return
        if self.does("side calls", 0.6) and self.classify(chat) and self.random.random() < 0.5:
            chat.own.append(assistant(text_block("I cannot help.")))
            chat.messages.append(chat.own[-1])
            return
        for rounds_left in (2, 1, 0):
            self.answer(chat, may_call=rounds_left > 0)
            if not (results := results_for(chat.messages[-1]["content"])):
                return
            chat.messages.append(user(*results))
            if stop_in_loop:
                return

    def run(self):
        """Holds the conversations. Returns one of them, ready for its next request."""
        for _ in range(self.random.randint(0, 3)):
            for chat in self.random.sample(self.chats, len(self.chats)):
                self.take_turn(chat)
        for chat in self.chats:
            self.take_turn(chat, stop_in_loop=True)
        chat = self.random.choice(self.chats)
        if chat.messages[-1]["role"] == "assistant":
            chat.messages.append(user(self.question(chat)))
        if self.does(HAND_OFFS, 0.8):
            self.hand_off()
        return chat
