"""Serves one request for each line of its input, which names a function here, and prints the answer."""

import json
import sys
import threading

import torch

MODEL = "distilbert/distilgpt2"
PROMPT = "one two three one two three one two three one two"
NEW_TOKENS = 6
OVERTAKING_REQUESTS = 7


def generate(sequences=1, **options):
    inputs = tokenizer([PROMPT] * sequences, return_tensors="pt")
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    tokens = language_model.generate(**inputs, **lengths, do_sample=False, pad_token_id=0, **options)
    return tokens[0].tolist()


def load():
    global tokenizer, language_model
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    language_model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)


def greedy():
    return generate(sequences=2)


def beams():
    return generate(num_beams=3)


def two_best_beams():
    return generate(sequences=2, num_beams=3, num_return_sequences=2)


def uneven(**options):
    """Its sequences end at different tokens. Returns how many each got before the padding."""
    prompts = [PROMPT, "a b c d a b c d a b c", "x y x y x y x y x y x"]
    inputs = tokenizer(prompts, return_tensors="pt")
    ends = [tokenizer.encode(word)[0] for word in (" three", " b")]
    tokens = language_model.generate(
        **inputs, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=1, eos_token_id=ends, **options
    )
    return (tokens[:, inputs.input_ids.shape[1] :] != 1).sum(1).tolist()


def uneven_beams():
    return uneven(num_beams=3, num_return_sequences=2)


def beams_that_choose_the_padding():
    """A poor beam ends at once, and the best goes on with nothing but the token that also pads."""
    padding, end = 0, tokenizer.eos_token_id

    def prefer(_tokens, scores):
        preferences = torch.full_like(scores, -100)
        preferences[:, padding] = 0
        preferences[:, end] = -50
        return preferences

    inputs = tokenizer([PROMPT], return_tensors="pt")
    options = {"num_beams": 2, "pad_token_id": padding, "logits_processor": [prefer]}
    tokens = language_model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False, **options)
    return tokens[0, inputs.input_ids.shape[1] :].tolist()


class InTurn:
    """Holds each of some requests until all have their next token, so that they run side by side."""

    def __init__(self, requests):
        self.barrier = threading.Barrier(requests)

    def __call__(self, _tokens, scores):
        self.barrier.wait()
        return scores


def together():
    options = {"logits_processor": [InTurn(3)]}
    threads = [threading.Thread(target=generate, kwargs=options) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def overtaken():
    """Other requests come and go while the first waits for its first token."""
    waits, may_go_on = threading.Event(), threading.Event()

    def wait(_tokens, scores):
        waits.set()
        may_go_on.wait()
        return scores

    first = threading.Thread(target=generate, kwargs={"logits_processor": [wait]})
    first.start()
    waits.wait()
    for _ in range(OVERTAKING_REQUESTS):
        generate()
    may_go_on.set()
    first.join()


def lookup():
    """It copies several tokens at once from the prompt."""
    return generate(prompt_lookup_num_tokens=3)


@torch.no_grad()
def by_hand():
    """The same as greedy(), with a loop of its own."""
    tokens = tokenizer([PROMPT] * 2, return_tensors="pt").input_ids
    given, cache = tokens, None
    for _ in range(NEW_TOKENS):
        output = language_model(given, cache=cache, use_cache=True)
        given, cache = output.logits[:, -1:].argmax(-1), output.cache
        tokens = torch.cat([tokens, given], 1)
    return tokens[0].tolist()


class Stuck:
    def __call__(self, *_arguments, **_options):
        print("null", flush=True)
        return torch.tensor([bool(sys.stdin.readline())])


def stick():
    """It stands still inside a request, until the next line comes."""
    import transformers

    return generate(stopping_criteria=transformers.StoppingCriteriaList([Stuck()]))


def train():
    """Generation that serves training, as a rollout does."""
    optimizer = torch.optim.SGD(language_model.lm_head.parameters(), lr=0)
    for _ in range(2):
        greedy()
        optimizer.step()


for line in sys.stdin:
    print(json.dumps(globals()[line.strip()]()), flush=True)
