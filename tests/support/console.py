"""The console as a test sees it."""

from contextlib import contextmanager

from playwright.sync_api import expect


class Console:
    def __init__(self, page, learner):
        self.page, self.learner, self.errors = page, learner, []
        self.key = learner.http.headers["authorization"].removeprefix("Bearer ")
        self.dialog, self.main = page.get_by_role("dialog").last, page.get_by_role("main")
        self.ticks, self.options = page.get_by_role("checkbox"), page.get_by_role("listbox").get_by_role("option")
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def sign_in(self, path):
        self.page.goto(f"{self.learner.served.url}/#/{self.learner.name}/{path}")
        self.page.get_by_label("Key").fill(self.key)
        self.press("Enter")
        expect(self.page.get_by_role("navigation", name="Pages")).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def click(self, name):
        scope = self.dialog if self.dialog.is_visible() else self.page
        scope.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def confirm(self, verb, saying=""):
        expect(self.dialog).to_contain_text(saying)
        self.click(verb)
        expect(self.dialog).to_be_hidden()

    def shows(self, text):
        expect(self.page.locator("body")).to_contain_text(text, use_inner_text=True)

    def frame(self):
        """The id of the frame that the Label page shows, once it takes keys."""
        return self.page.locator("main:not([aria-busy]) .stage").get_attribute("data-frame")

    @contextmanager
    def failing_requests(self):
        """The browser itself logs each request that fails."""
        before = len(self.errors)
        yield
        self.errors[before:] = [error for error in self.errors[before:] if "Failed to load resource" not in error]
