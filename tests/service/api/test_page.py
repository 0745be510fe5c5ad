"""Swagger UI, in a real browser that can reach only the service."""

from tests.servers import Server, ok
from tests.service.api.tour import routes_of


def test_try_it_out_succeeds_on_every_route(page):
    with Server() as server:
        routes = routes_of(ok(server.http.get("/openapi.json")))
        page.goto(f"{server.url}/docs")
        statuses = {}
        for method, path, _ in routes:
            block = page.locator(f'.opblock-{method}:has([data-path="{path}"])')
            for button in ".opblock-summary-control", ".try-out__btn", ".execute":
                block.locator(button).dispatch_event("click")  # A mouse would wait for each animation.
            statuses[method, path] = block.locator(".live-responses-table tbody .response-col_status").text_content()
            block.locator(".opblock-summary-control").dispatch_event("click")
        assert {route: status for route, status in statuses.items() if not status.startswith("2")} == {}
