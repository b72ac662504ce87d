import re

import httpx


def test_the_reference_needs_no_key_and_nothing_from_elsewhere(service):
    with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as anonymous:
        page, description = anonymous.get("/docs"), anonymous.get("/openapi.json").json()
    assert page.status_code == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    for path, methods in description["paths"].items():
        for method in methods:
            assert f"<code>{method.upper()} {path}</code>" in page.text
    anchors = {f"#{id_}" for id_ in re.findall(r' id="(.*?)"', page.text)}
    assert set(re.findall(r'(?:href|src)="(.*?)"', page.text)) - anchors == {"data:,", "openapi.json"}
    assert 'href="#type-Event"' in page.text and "Seconds between frames." in page.text
    assert "HTTPValidationError" not in description["components"]["schemas"], "errors are problem documents"
