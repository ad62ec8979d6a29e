"""The page, in Chromium with a fake camera."""

import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from edge_ilcoc import Bank
from edge_ilcoc.drawings import draw

from .conftest import command, files_in
from .filming import film, footage
from .loopback import PATIENCE, Camera, Running, program

TEACH, PREDICT = "t" * 20, "p" * 20
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def reel(tmp_path_factory):
    """The file that Chromium plays as its camera. It is read when the camera is turned on."""
    return film(tmp_path_factory.mktemp("camera") / "reel.y4m", footage(draw("star", 1), 1), codec="rawvideo")


@pytest.fixture(scope="module")
def browser(reel):
    flags = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={reel}",
        "--host-resolver-rules=MAP device.test 127.0.0.1",  # a name that is not localhost, so plain HTTP is distrusted
        "--no-proxy-server",
    ]
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def opened(browser, *options, host="127.0.0.1", link="", **device):
    """The page of a new service. It must raise no error, and ask nothing of any other server."""
    with (
        Running(command("serve", "--port", 0, "--json", *options)) as service,
        browser.new_context(**device) as context,
    ):
        url, page, faults = service.expect()["url"].replace("127.0.0.1", host), context.new_page(), []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith((url, "blob:")) or faults.append(request.url))
        page.goto(url + link)
        yield page
    assert not faults and not service.err


def show(page, reel, views):
    page.select_option("#source", "")
    film(reel.with_name("next.y4m"), footage(views, 2), codec="rawvideo").replace(reel)
    page.select_option("#source", "user")
    expect(page.locator("#video")).to_be_visible()


def hold(card, frames):
    card.locator(".hold").hover()
    card.page.mouse.down()
    card.page.wait_for_function(
        "n => document.querySelector('.recording .hold')?.textContent.match(/\\d+/) >= n", arg=frames
    )
    card.page.mouse.up()
    expect(card.locator(".note")).to_have_text(re.compile("Learned|has seen"))


def choose(button, *paths):
    with button.page.expect_file_chooser() as chooser:
        button.click()
    chooser.value.set_files(paths)


def test_two_classes_are_taught_by_holding_a_button_and_the_right_one_wins(browser, reel, bank_path):
    with opened(browser, "--preset", "fast") as page:
        cards = page.locator(".card")
        for place, thing in enumerate(("star", "leaf")):
            show(page, reel, draw(thing, 8))
            cards.nth(place).locator(".name").fill(thing)
            hold(cards.nth(place), 20)
        assert [(entry.name, 3 <= entry.photos <= 10) for entry in Bank(bank_path).state().entries] == [
            ("star", True),
            ("leaf", True),
        ]
        for thing in ("star", "leaf"):
            show(page, reel, draw(thing, 1, seed=1))
            expect(page.locator("#verdict")).to_have_text(thing)
            expect(page.locator("#bars li", has_text=thing).locator(".share")).to_have_text(re.compile(r"^(9\d|100)%"))
        hold(cards.nth(1), 3)
        taught = files_in(bank_path)
        cards.nth(1).locator(".hold").press("Space")
        expect(cards.nth(1).locator(".note")).to_contain_text("has seen this view")
        hold(cards.nth(1), 3)
        expect(cards.nth(1).locator(".note")).to_contain_text("has seen this view")
        assert files_in(bank_path) == taught


def test_files_corrections_undo_and_names_as_text(browser, bank, pictures):
    name = "<img src=x onerror=fail()> & ?#"
    with opened(browser) as page:
        cards, verdict = page.locator(".card"), page.locator("#verdict")
        choose(page.locator("#try"), pictures / "test/keyboard/00.jpg")
        expect(verdict).to_have_text("Unknown")
        page.click("#add")
        page.keyboard.type(f"{name}\n")
        page.click("#wrong")
        page.locator("#correction").get_by_role("button", name=name).click()
        expect(verdict).to_have_text(name)
        assert page.locator("img[src=x]").count() == 0 and name in bank.classes()

        dropped = page.evaluate_handle(
            "bytes => { const data = new DataTransfer(); data.items.add(new File([new Uint8Array(bytes)], 'a.jpg'));"
            " data.items.add(new File(['text'], 'notes.txt')); return data }",
            list((pictures / "test/keyboard/01.jpg").read_bytes()),
        )
        cards.last.dispatch_event("drop", {"dataTransfer": dropped})
        expect(cards.last.locator(".count")).to_have_text("2 photos")
        expect(cards.last.locator(".note")).to_contain_text("notes.txt is not an image")

        cards.last.locator(".name").fill("keyboard")
        page.keyboard.press("Enter")
        expect(verdict).to_have_text("keyboard")
        cards.last.locator(".forget").click()
        expect(verdict).to_have_text("Unknown")
        page.click("#undo")
        expect(verdict).to_have_text("keyboard")
        with page.expect_download() as download:
            page.click("#export")
        assert b'"keyboard"' in download.value.path().read_bytes()
        bank.rename("keyboard", "from elsewhere")
        expect(verdict).to_have_text("from elsewhere")


def test_an_answer_can_be_marked_as_simply_wrong(browser, bank, pictures):
    with opened(browser) as page:
        choose(page.locator("#try"), pictures / "test/star/00.jpg")
        expect(page.locator("#verdict")).to_have_text("star")
        page.click("#wrong")
        page.get_by_role("button", name="Just not star").click()
        expect(page.locator("#verdict")).to_have_text("Unknown")
    assert bank.state().entry("star").negatives == 1


def test_a_phone_on_plain_http_gives_its_token_and_takes_photos(browser, bank, pictures):
    with opened(browser, "--token", TEACH, host="device.test", **PHONE) as page:
        for token in ("wrong", TEACH):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        card = page.locator(".card").first
        choose(card.get_by_role("button", name="Take a photo"), pictures / "test/leaf/00.jpg")
        expect(card.locator(".count")).to_have_text("13 photos")
        expect(page.locator("#picker")).to_have_attribute("capture", "environment")
        expect(card.locator(".hold")).to_be_hidden()
        choose(page.locator("#snap"), pictures / "test/star/00.jpg")
        expect(page.locator("#verdict")).to_have_text("star")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_the_predicting_token_gets_a_page_that_cannot_teach(browser, bank, pictures):
    with opened(browser, "--predict-token", PREDICT, link=f"#token={PREDICT}") as page:
        choose(page.locator("#try"), pictures / "test/star/00.jpg")
        expect(page.locator("#verdict")).to_have_text("star")
        assert page.locator(".teaching:visible").count() == 0 and PREDICT not in page.url


def test_the_devices_camera_is_shown_with_its_crop_and_taught_from(browser, bank, pictures, tmp_path):
    camera = Camera(tmp_path).show(pictures / "test/keyboard/00.jpg")
    with camera, opened(browser, "--source", camera.url, "--crop", "0.1,0,0.8,1") as page:
        expect(page.locator("#verdict")).to_have_text("Unknown")
        picture, crop = (page.locator(part).bounding_box() for part in ("#still", "#crop"))
        assert (crop["x"] - picture["x"], crop["width"]) == pytest.approx(
            (0.1 * picture["width"], 0.8 * picture["width"]), abs=1
        )
        page.click("#add")
        hold(page.locator(".card").last, 3)
        expect(page.locator("#verdict")).to_have_text("Class 4")


def test_a_page_from_another_site_can_neither_change_nor_read(browser, bank, tmp_path):
    (tmp_path / "index.html").write_text("<p>Another site</p>")
    before = files_in(bank.path)
    attempts = """async url => {
        await fetch(url + 'forget?class=star', {method: 'POST', mode: 'no-cors'}).catch(() => {});
        return fetch(url + 'classes').then(answer => answer.text(), () => 'refused');
    }"""
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    with site, opened(browser) as page:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{site.server_port}/")
        assert other.evaluate(attempts, page.url) == "refused" and files_in(bank.path) == before
        assert "leaf" in page.evaluate(attempts, page.url) and "star" not in bank.classes()  # its own page can
        site.shutdown()
