from playwright.sync_api import expect

from benchmarks.photographs import close_ups
from tests.support.readers import FONT


def test_a_reader_reads_a_chosen_image(page, reader):
    def choose(name, content):
        chosen = {"name": name, "mimeType": "image/jpeg", "buffer": content}
        page.locator("input[type=file]").set_input_files(chosen)

    page.goto(f"/#/models/{reader}")
    expect(page.get_by_role("img", name="Cost")).to_be_visible()
    expect(page.get_by_role("navigation", name="Model").get_by_role("link")).to_have_text(
        ["Overview", "Read", "Versions"]
    )
    page.get_by_role("link", name="Read", exact=True).click()
    page.get_by_label("The image is one line of text").check()
    choose("meter.jpg", close_ups(FONT, lambda random: "2048", 1, seed=906)[0].content)
    expect(page.get_by_label("Text", exact=True)).to_have_text("2048")
    expect(page.get_by_role("img", name="Stages")).to_be_visible()
    expect(page.locator(".curl code")).to_contain_text("/read?crop=true")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    choose("notes.jpg", b"plain words")
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    page.get_by_role("link", name="Versions").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
