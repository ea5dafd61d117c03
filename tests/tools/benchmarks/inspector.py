"""The inspector with 5,000 requests kept: how soon it opens, how smoothly it updates, and what it costs the API."""

import statistics
import time

from tests.support import assistant, running, user
from tests.views.browser import chromium, say

KEPT, ROUNDS, SECONDS = 5000, 5, 5
SHAPES = {"500 conversations of 10 turns": 10, "5,000 conversations": 1, "10 conversations of 500 turns": 500}
WATCH_FRAMES = """() => {
    window.gaps = [];
    let last = performance.now();
    const frame = (now) => { gaps.push(now - last); last = now; requestAnimationFrame(frame); };
    requestAnimationFrame(frame);
}"""


def fill(http, turns):
    for conversation in range(KEPT // turns):
        messages = []
        for turn in range(turns):
            messages.append(user(f"Question {turn} of conversation {conversation}. " + "Some more words. " * 10))
            messages.append(assistant(*say(http, *messages).json()["content"]))


def until(page, action, condition):
    start = time.perf_counter()
    action()
    page.wait_for_function(f"() => {condition}")
    return (time.perf_counter() - start) * 1000


def traffic(http):
    """The 99th percentile of a request's time, at about 50 a second."""
    times, end = [], time.perf_counter() + SECONDS
    while (start := time.perf_counter()) < end:
        say(http, user(f"New at {start}."))
        times.append((time.perf_counter() - start) * 1000)
        time.sleep(0.02)
    return statistics.quantiles(times, n=100)[-1]


def measure(browser, turns):
    with running("serve", "--quiet") as process:
        fill(process.http, turns)
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        opens = []
        for _ in range(ROUNDS):
            page.goto("about:blank")
            opens.append(until(page, lambda: page.goto(process.url), "document.querySelector('.step')"))
        box = page.locator("[name=search]")
        search = until(page, lambda: box.fill("no such words"), "!document.querySelector('.row')")
        until(page, lambda: box.fill(""), "document.querySelector('.step')")
        page.evaluate(WATCH_FRAMES)
        watched = traffic(process.http)
        frame = statistics.quantiles(page.evaluate("gaps"), n=100)[-1]
        page.close()
        return opens[0], statistics.median(opens[1:]), search, frame, watched, traffic(process.http)


def main():
    print("| kept | first open | later opens | search | frame, p99 | request, p99: page open | closed |")
    print("|---" * 7 + "|")
    with chromium() as browser:
        for name, turns in SHAPES.items():
            print(f"| {name} | {' | '.join(f'{figure:.0f} ms' for figure in measure(browser, turns))} |", flush=True)


if __name__ == "__main__":
    main()
