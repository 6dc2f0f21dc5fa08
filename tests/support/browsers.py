"""Headless Chromium and Firefox, over WebDriver. Playwright drives only its own build of Firefox."""

from selenium import webdriver
from selenium.webdriver.common.by import By

from support.servers import program

BROWSERS = ["chromium", "firefox"]

# Runs before the page's own script. It collects errors, and stops the clock until `advance` moves it.
_PRELOAD = """() => {
  window.errors = [];
  addEventListener("error", (event) => errors.push(event.message));
  let now = 0, lastId = 0;
  const frames = new Map();
  performance.now = () => now;
  window.requestAnimationFrame = (callback) => { frames.set(++lastId, callback); return lastId; };
  window.cancelAnimationFrame = (id) => frames.delete(id);
  window.advance = (milliseconds) => {
    for (const end = now + milliseconds; now < end; ) {
      now += 125;
      const due = [...frames.values()];
      frames.clear();
      for (const callback of due) callback(now);
    }
  };
}"""


def launch(name, *, forced_colors=False):
    """A browser that can look up no host. Skips the test where the browser or its driver is absent."""
    browser = _chromium(forced_colors) if name == "chromium" else _firefox(forced_colors)
    browser.script.add_preload_script(_PRELOAD)
    return browser


def _chromium(forced_colors):
    options = webdriver.ChromeOptions()
    options.enable_bidi = True
    options.binary_location = program("chromium")
    for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(flag)
    if forced_colors:
        options.add_argument("--force-high-contrast")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))


class _Geckodriver(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver has none. Selenium would leave its refusal unclosed, which warns from Python 3.14."""


def _firefox(forced_colors):
    options = webdriver.FirefoxOptions()
    options.enable_bidi = True
    options.binary_location = program("firefox")
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    if forced_colors:
        options.set_preference("browser.display.document_color_use", 2)
    return webdriver.Firefox(options, _Geckodriver(program("geckodriver")))


class Page:
    """An HTML file, open in a browser on a clock that only the test moves."""

    def __init__(self, browser, path):
        self.browser = browser
        browser.get("about:blank")
        self.resize(1160, 800)
        browser.get(path.as_uri())

    def resize(self, width, height):
        window = self.browser.current_window_handle
        self.browser.browsing_context.set_viewport(context=window, viewport={"width": width, "height": height})

    def evaluate(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def each(self, selector, expression):
        """The value of a JavaScript expression for each `element` that the selector finds."""
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map((element) => ({expression}))")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.each(selector, "element.textContent")

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def press(self, name):
        self.browser.find_element(By.XPATH, f"(//button | //label)[. = '{name}']").click()

    def advance(self, seconds):
        self.evaluate(f"advance({seconds * 1000})")

    def problems(self):
        """The errors that the page raised, and the addresses of whatever else it loaded."""
        return self.evaluate("[...errors, ...performance.getEntriesByType('resource').map((entry) => entry.name)]")
