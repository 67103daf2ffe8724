import pytest

from ppo_server.reports.redaction import Redactor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/user/logs/run_1", "<path 1>"),
        ("/data", "<path 1>"),
        ("see /home/user/logs/ first", "see <path 1> first"),
        ("restart with --import /srv/envs/catch.py.", "restart with --import <path 1>."),
        ('File "/home/a b c d e/env file.py", line 3', 'File "<path 1>", line 3'),
        ("/home/First Last/My Drive/x.zip was used", "<path 1> was used"),
        ("/home/用户/实验/a.py:12: failed", "<path 1>:12: failed"),
        ("log_dir=~/runs/a, out=~user/b", "log_dir=<path 1>, out=<path 2>"),
        ("PATH=/usr/bin:/home/user/bin", "PATH=<path 1>:<path 2>"),
        ("[/home/user/a] (/home/user/b) `/home/user/c`", "[<path 1>] (<path 2>) `<path 3>`"),
        (r"C:\Program Files (x86)\user\env.py failed", "<path 1> failed"),
        (r"C:\Users\user\OneDrive - Company\env.py failed", "<path 1> failed"),
        (r"No such file: 'C:\\Users\\user\\a.npy'", "No such file: '<path 1>'"),
        (r"\\server\share\logs", "<path 1>"),
        ("file:///home/user/report.html", "<path 1>"),
        ("sqlite:////home/user/study.db", "sqlite:<path 1>"),
        ("../../home/user/logs and ./logs/a", "<path 1> and <path 2>"),
        ("/a/b or /a/c or /a/b", "<path 1> or <path 2> or <path 1>"),
        ("http://localhost:8000/?token=abc&view=x", "http://localhost:8000/?token=<token>&view=x"),
        ("http://localhost:8000/#read-only=0f", "http://localhost:8000/#read-only=<token>"),
        ("Bearer a-long-secret!", "Bearer <token>!"),
    ],
)
def test_paths_and_credentials_are_replaced(text, expected):
    assert Redactor(["a-long-secret"]).redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "info/reward_forward",
        "ALE/Pong-v5",
        "300 steps/s, and/or 1 / 2, on 2026/01/02",
        "https://example.org/papers/1707.06347",
        "</script><b>bold</b>",
        "(a + b)/2, 5%/h, ~5/10, ~/",
        "0.2 → 0.1 from update 40",
    ],
)
def test_other_text_is_unchanged(text):
    assert Redactor([]).redact(text) == text


def test_keys_and_values_get_the_same_placeholder():
    data = {"differing": ["/a/b"], "settings": {"/a/b": [1, None, "/c/d"]}}
    assert Redactor([]).redact(data) == {
        "differing": ["<path 1>"],
        "settings": {"<path 1>": [1, None, "<path 2>"]},
    }
