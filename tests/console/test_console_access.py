import re

import httpx
import pytest
from playwright.sync_api import expect

from owlstream.bench.served import Served, wait_for
from support.calls import ok, refusal
from support.pictures import shots
from support.servers import SMALL

MARKUP = "<img src=x onerror=alert(1)>&amp;"
PAGES = {
    "admin": [
        "Label",
        "Try",
        "Live",
        "History",
        "Pool",
        "Classes",
        "Models",
        "Cameras",
        "Outputs",
        "Settings",
        "Start",
    ],
    "labeler": ["Label", "Live", "History", "Pool", "Classes", "Models"],
    "viewer": ["Live", "History", "Classes", "Models"],
    "camera": ["Try"],
}


def test_the_printed_link_signs_in_and_leaves_no_key_in_the_address(tmp_path, open_console):
    served = Served(tmp_path, admin_key=None, **SMALL)
    served.launch()
    try:
        link = wait_for(lambda: re.search(r"http\S+#key=(\S+)", served.log.read_text()), "the sign-in link", 300)
        console = open_console()
        console.page.goto(link.group())
        console.shows("What should it do?")
        assert console.page.url == f"{served.url}/#/default/start"
        console.page.reload()
        console.click("Sign out")
        console.page.reload()
        expect(console.page.get_by_label("Key")).to_be_focused()
        with console.failing_requests():
            console.type("wrong")
            console.press("Enter")
            console.shows("This key is wrong")
    finally:
        served.__exit__()


@pytest.mark.parametrize("role", PAGES)
def test_each_role_sees_its_own_pages_which_fit_a_phone_and_keep_text_as_text(learner, open_console, role):
    learner.teach(MARKUP, shots("gear", 2))
    learner.teach("w" * 200, shots("crate", 2))
    ok(learner.http.patch(f"classes/{learner.classes()[MARKUP]['id']}", json={"note": MARKUP}))
    learner.post(shots("gear", 4, seed=1), source=MARKUP, ref=MARKUP)
    user = learner.as_role(role, name=MARKUP, learner=learner.name)
    console = open_console("", user, viewport={"width": 390, "height": 800})
    links = console.page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(links).to_have_text(PAGES[role])
    for title in PAGES[role]:
        links.filter(has_text=title).click()
        expect(console.page.locator(f".{title.lower()}-page h1")).to_be_visible()
        if title in ("Label", "Live", "Classes"):
            expect(console.main).to_contain_text(MARKUP)
        assert not console.scrolls_sideways(), title
        assert role in ("admin", "labeler") or console.main.locator(".picture").count() == 0


def test_the_policy_stops_the_page_from_reading_text_as_markup(open_console):
    console = open_console("try")
    refused = console.page.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } }")
    assert refused == "TypeError"
    console.wait_for(lambda: console.errors, "the browser to log it").clear()


def test_only_the_consoles_own_files_need_no_key(service):
    with httpx.Client(base_url=service.url, trust_env=False) as anonymous:
        policy = anonymous.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert anonymous.get("/console/main.js").headers["content-type"].startswith("text/javascript")
        for path in ("%2e%2e/app.py", "pages", "missing.js", "%00"):
            refusal(anonymous.get(f"/console/{path}"), 404)


def test_a_write_from_another_site_is_refused_even_with_a_key(learner):
    def create(name, **headers):
        return learner.http.post(
            "classes", json={"name": name}, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    refusal(create("a", origin="http://other.example"), 403)
    refusal(create("b", origin="null"), 403)
    refusal(create("c", origin=learner.served.url, sec_fetch_site="same-site"), 403)
    ok(create("own", origin=learner.served.url))
    ok(create("behind a proxy", origin="https://owl.example", sec_fetch_site="same-origin"))
    assert list(learner.classes()) == ["own", "behind a proxy"]
