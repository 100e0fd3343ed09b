"""The public routes, as judged by schemathesis and REDbot."""

import json
import subprocess

import pytest

from rig import post, posts


@pytest.fixture
def node(start_node):
    bare = post(99, title=None, content=None, category=None, url=None)
    return start_node([*posts(30), bare], origins=["https://example.com"])


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_routes_match_their_description(node, tmp_path):
    # Random names only ever get a 404, so one run is given real ones.
    for parameters in ["", '[parameters]\nboard = "hot"\nid = "99"\n']:
        (tmp_path / "schemathesis.toml").write_text(parameters)
        options = ["--checks=all", "--max-examples=100", "--seed=1", "--no-color"]
        run("schemathesis", "run", f"{node.url}/openapi.json", *options, cwd=tmp_path)


@pytest.mark.parametrize(
    "path", ["/ranking", "/ranking?limit=9", "/boards", "/articles/1", "/", "/hotlist.js"]
)
def test_caches_are_told_the_truth(node, path):
    [entry] = json.loads(run("redbot", "--output-format=har", node.url + path))["log"]["entries"]
    # REDbot finds `public` redundant. It is harmless, and part of the documented default.
    notes = [n for n in entry["_red_messages"] if n["note_id"] != "STORE_PUBLIC_UNNECESSARY"]
    about_caching = {"CACHING", "VALIDATION", "CONNEG"}
    assert not [
        f"{note['note_id']}: {note['summary']}"
        for note in notes
        if note["level"] == "BAD" or (note["level"] == "WARN" and note["category"] in about_caching)
    ]
    assert {"INM_304", "FRESHNESS_FRESH"} <= {note["note_id"] for note in notes}
