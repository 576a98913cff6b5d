import itertools
import threading
import time

import pytest

from lean.context import NULL_CONTEXT, ExecutionContext
from lean.errors import CancelledError
from runs.llm.client import ModelError, request_completion
from runs.llm.replies import extract_json_object, extract_lean_code, format_single_line, parse_descriptions
from tests.runs.llm.endpoint import (
    API_KEY,
    DONE_EVENT,
    MODEL,
    ScriptedResponse,
    create_failure,
    create_reply,
    encode_delta,
    encode_event,
)

MESSAGES = [{"role": "user", "content": "Hello"}]


def generate_keep_alives():
    while True:
        yield b": OPENROUTER PROCESSING\n\n"
        time.sleep(0.01)


def test_a_reply_is_assembled_from_single_byte_chunks(endpoint):
    stream = b"".join(
        [
            b": OPENROUTER PROCESSING\n\n",
            encode_delta(role="assistant"),
            encode_delta(reasoning="Let me see."),
            encode_delta("∀ a\u2028b").replace(b"\n", b"\r\n"),
            encode_delta("\nend", finish_reason="stop").replace(b"data: ", b"data:"),
            encode_event({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}),
            DONE_EVENT,
        ]
    )
    endpoint.enqueue_responses(ScriptedResponse([bytes([byte]) for byte in stream]))
    log_lines = []
    assert request_completion(MESSAGES, ExecutionContext(log_lines.append)) == "∀ a\u2028b\nend"
    assert log_lines == [
        f"Requesting a completion from {MODEL}",
        "thinking: Let me see.",
        "model: ∀ a\u2028b",
        "model: end",
        "Usage: 3 prompt tokens, 4 completion tokens",
    ]
    assert endpoint.keys == [f"Bearer {API_KEY}"]
    assert endpoint.requests[0]["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_a_bom_and_an_unterminated_last_event_are_accepted_with_any_newline(endpoint, newline):
    stream = b"\xef\xbb\xbf" + encode_delta("first ") + encode_delta("last", finish_reason="stop").rstrip()
    endpoint.enqueue_responses(
        ScriptedResponse([stream.replace(b"\n", newline)], headers={"Content-Type": "text/plain; charset=latin-1"})
    )
    assert request_completion(MESSAGES, NULL_CONTEXT) == "first last"


def test_the_stream_size_limit_counts_comments(endpoint, monkeypatch):
    monkeypatch.setattr("runs.llm.stream.MAX_STREAM_BYTES", 100_000)
    endpoint.enqueue_responses(ScriptedResponse(itertools.repeat(b": comment\n" * 1000)))
    with pytest.raises(ModelError, match=r"exceeded its limit: \d+ bytes \(maximum 100000\)"):
        request_completion(MESSAGES, NULL_CONTEXT)


def test_lines_are_logged_before_the_stream_ends(endpoint):
    first_line_logged = threading.Event()

    def generate_chunks():
        yield encode_delta("first\n")
        yield encode_delta("streamed" if first_line_logged.wait(30) else "buffered", finish_reason="stop")

    endpoint.enqueue_responses(ScriptedResponse(generate_chunks()))
    assert (
        request_completion(MESSAGES, ExecutionContext(lambda line: line == "model: first" and first_line_logged.set()))
        == "first\nstreamed"
    )


def test_inline_thinking_is_not_part_of_the_reply(endpoint):
    endpoint.enqueue_responses(create_reply("<think>Hmm</think>\nYes"))
    assert request_completion(MESSAGES, NULL_CONTEXT) == "Yes"


RETRYABLE_ERRORS = {
    "429": (create_failure(429, "Slow down", Retry_After="0"), r"limiting requests \(429\): Slow down"),
    "502 with an HTML body": (ScriptedResponse([b"<html>Bad gateway</html>"], 502), r"failed \(502\)\.$"),
    "429 inside a stream": (
        ScriptedResponse([encode_delta("a"), encode_event({"error": {"code": "429", "message": "Busy"}}), DONE_EVENT]),
        "Busy",
    ),
    "non-numeric error code": (
        ScriptedResponse([encode_event({"error": {"code": "server", "message": "Oops"}})]),
        "Oops",
    ),
    "legacy llama.cpp error": (ScriptedResponse([b'error: {"code": 500, "message": "Oops"}\n\n']), "Oops"),
    "legacy llama.cpp error before DONE": (
        ScriptedResponse([encode_delta("a"), b'error: {"message": "Oops"}\n\n', DONE_EVENT]),
        "Oops",
    ),
    "finish_reason is error": (ScriptedResponse([encode_delta("a", finish_reason="error"), DONE_EVENT]), "failed"),
    "connection closed mid-stream": (ScriptedResponse([encode_delta("a")], disconnect=True), "truncated"),
    "DONE without finish_reason": (ScriptedResponse([encode_delta("a"), DONE_EVENT]), "truncated"),
    "truncated event": (ScriptedResponse([encode_delta("a"), encode_delta("b")[:20]]), "not a JSON object"),
    "200 with an HTML body": (ScriptedResponse([b"<html>\xff\x00</html>"]), "no chat stream"),
    "events with an invalid schema": (
        ScriptedResponse([encode_event({"choices": [7]}), encode_event({"choices": "x", "usage": 1})]),
        "truncated",
    ),
    "an empty reply": (ScriptedResponse([encode_delta(finish_reason="stop"), DONE_EVENT]), "empty"),
}


@pytest.mark.parametrize(("response", "expected_error"), RETRYABLE_ERRORS.values(), ids=RETRYABLE_ERRORS)
def test_a_retryable_error_is_attempted_three_times(endpoint, response, expected_error):
    endpoint.enqueue_responses(
        response, response, create_reply("Recovered"), response, response, response, create_reply("Too late")
    )
    assert request_completion(MESSAGES, NULL_CONTEXT) == "Recovered"
    with pytest.raises(ModelError, match=expected_error):
        request_completion(MESSAGES, NULL_CONTEXT)


PERMANENT_ERRORS = {
    "400": (create_failure(400, "Too long"), "Too long"),
    "401": (create_failure(401), "rejected the API key"),
    "402": (create_failure(402), "no credit"),
    "402 inside a stream": (ScriptedResponse([encode_delta("a"), encode_event({"error": {"code": 402}})]), "no credit"),
    "402 as the body of a 200": (ScriptedResponse([b'{"error": {"code": 402}}']), "no credit"),
    "a redirect": (ScriptedResponse([b"moved"], 307, {"Location": "/v1/chat/completions"}), "307"),
    "Retry-After of an hour": (create_failure(429, Retry_After="3600"), "limiting"),
    "truncation": (
        ScriptedResponse([encode_delta(reasoning="Hmm"), encode_delta(finish_reason="length"), DONE_EVENT]),
        "THEOREMSMITH_MODEL_MAX_TOKENS",
    ),
    "an unbounded line": (ScriptedResponse(itertools.repeat(b"x" * 65536)), r"line of \d+ bytes \(maximum 1048576\)"),
}


@pytest.mark.parametrize(("response", "expected_error"), PERMANENT_ERRORS.values(), ids=PERMANENT_ERRORS)
def test_a_permanent_error_is_not_retried(endpoint, response, expected_error):
    endpoint.enqueue_responses(response, create_reply("Too late"))
    with pytest.raises(ModelError, match=expected_error):
        request_completion(MESSAGES, NULL_CONTEXT)


def test_a_request_with_an_unsupported_schema_is_retried_without_it(endpoint):
    endpoint.enqueue_responses(create_failure(404, "No provider supports that"), create_reply("{}"))
    assert request_completion(MESSAGES, NULL_CONTEXT, {"type": "object"}) == "{}"
    assert ["response_format" in request for request in endpoint.requests] == [True, False]


def test_keep_alives_do_not_extend_the_timeout(endpoint, settings):
    settings.LLM_TIMEOUT = 0.3
    endpoint.enqueue_responses(ScriptedResponse(generate_keep_alives()))
    with pytest.raises(ModelError, match="THEOREMSMITH_MODEL_TIMEOUT"):
        request_completion(MESSAGES, NULL_CONTEXT)


def test_cancellation_aborts_the_request(endpoint):
    endpoint.enqueue_responses(ScriptedResponse(generate_keep_alives()))
    with pytest.raises(CancelledError):
        request_completion(MESSAGES, ExecutionContext(is_cancelled=lambda: bool(endpoint.requests)))


@pytest.mark.parametrize(
    ("name", "value", "expected_error"),
    [
        ("LLM_API_KEY", "", "set THEOREMSMITH_API_KEY"),
        ("LLM_API_KEY", "sk-“curly”", "only printable ASCII"),
        ("LLM_BASE_URL", "127.0.0.1/v1", "not an http or https URL"),
        ("LLM_BASE_URL", "http://127.0.0.1:9/v1", "cannot be reached"),
    ],
)
def test_an_invalid_setting_raises_a_specific_error(endpoint, settings, name, value, expected_error):
    setattr(settings, name, value)
    with pytest.raises(ModelError, match=expected_error):
        request_completion(MESSAGES, NULL_CONTEXT)


def test_an_echoed_api_key_is_redacted_from_logs_replies_and_errors(endpoint):
    log_lines = []
    endpoint.enqueue_responses(
        create_failure(429, f"{API_KEY} is busy"),
        create_reply(f"{'word ' * 30}{API_KEY} ok"),
        create_failure(401, f"Bad: sk-…{API_KEY[-10:]}"),
    )
    reply = request_completion(MESSAGES, ExecutionContext(log_lines.append))
    with pytest.raises(ModelError) as error:
        request_completion(MESSAGES, ExecutionContext(log_lines.append))
    for text in (reply, str(error.value), "".join(log_lines).replace("model: ", "")):
        assert "[key]" in text
        assert API_KEY[-8:] not in text


def test_json_is_extracted_from_prose_and_fences():
    assert extract_json_object('Sure {"no": 1}:\n```json\n{"yes": [{"a": "}"}]}\n```', "yes") == {"yes": [{"a": "}"}]}
    with pytest.raises(ModelError, match="not the JSON"):
        extract_json_object('{"yes": ' + "[" * 5000, "yes")


def test_descriptions_are_limited_to_known_names_and_one_sanitized_line():
    entries = [
        {"name": "b", "description": "## On two\n\0lines ```"},
        {"name": "b", "description": "Duplicate entry for b"},
        {"name": "invented", "description": "Not to be kept"},
        {"name": ["a"], "description": "Not to be kept"},
        {"name": "a", "description": 7},
        {"name": "a", "description": "Just.a_name"},
        {"name": "a", "description": "On two lines"},
        "a",
    ]
    assert parse_descriptions(entries, {"a", "b"}) == {"b": "On two lines"}
    assert format_single_line("word " * 100, 12) == "word word…"


def test_extract_lean_code_returns_the_last_block_that_contains_theorems():
    reply = "```lean\ntheorem old\n```\nBetter:\n```lean4\nimport Mathlib\n\ntheorem new\n```\n```\n#check new\n```"
    assert extract_lean_code(reply) == "theorem new\n"
