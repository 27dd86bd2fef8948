from playwright.sync_api import expect

from schemas.definitions import DEFAULT_LISTS, Lists, ParsedProse, UnresolvedSentence
from schemas.tasks import Overlaps, Proposal, Trial
from tests.support.browser import click_button, click_link, get_region
from tests.support.gateway import run_scripted_worker


def test_lists_are_edited_by_keyboard_saved_and_undone(page, open_view, store):
    open_view("definitions")
    click_button(page, "Move “vandalism” to normal")
    page.keyboard.type("fall")
    page.keyboard.press("Enter")
    click_button(page, "Save")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("both normal and abnormal")
    click_button(get_region(page, "Abnormal"), "Remove “fall”")
    click_button(page, "Save")
    expect(get_region(page, "History")).to_contain_text("Version 2")
    assert store.definitions.get().normal[-2:] == ["vandalism", "fall"]
    assert store.definitions.get().abnormal == ["fighting", "fire or smoke", "road accident"]
    click_button(page, "Undo")
    expect(page.get_by_label("Abnormal entry 1")).to_have_value("fall")
    assert store.definitions.get().abnormal == DEFAULT_LISTS.abnormal


def test_conditions_are_derived_edited_validated_and_kept(page, open_view, store, door_camera):
    entry = "more than 3 people in the yard"
    open_view("definitions")
    page.get_by_label("New abnormal entry").fill(entry)
    page.get_by_text("Object: person · at least 4 · in “yard”").click()
    click_button(page, "Draw it")
    click_button(page.get_by_role("dialog"), "Save")
    expect(page.get_by_role("button", name="Draw it")).to_have_count(0)
    assert list(store.streams.get("door").rules.regions) == ["yard"]

    max_count = page.get_by_label("Maximum count")
    max_count.fill("2")
    expect(max_count).to_have_accessible_description("This must not be less than the minimum count.")
    max_count.fill("9")
    click_button(page, "On a schedule")
    click_button(page, "Save")
    expect(get_region(page, "History")).to_contain_text("Version 2")
    edited = store.definitions.get().conditions[entry]
    assert (edited.min_count, edited.max_count, str(edited.schedule.timezone)) == (4, 9, "Europe/Berlin")

    page.get_by_label("New normal entry").fill("a van unloading")
    click_button(page, "Save")
    expect(get_region(page, "History")).to_contain_text("Version 3")
    assert store.definitions.get().conditions[entry] == edited

    page.get_by_label("Abnormal entry 6").fill("more than 5 people")
    expect(page.get_by_text("Object: person · at least 6 · at any time")).to_be_visible()


def test_prose_and_examples_are_shown_before_they_reach_the_lists(page, open_view, store):
    trial_requests = []
    unresolved = [UnresolvedSentence(text=text, reason="is ambiguous") for text in ("Dogs run loose", "It rains")]

    def answer_task(request):
        match request.kind:
            case "prose":
                lists = Lists(normal=["staff at the side door"], abnormal=["climbing the fence", "a misreading"])
                return ParsedProse(lists=lists, unresolved=unresolved)
            case "overlaps":
                return Overlaps(normal_subjects={})
            case "trial":
                trial_requests.append(request)
                return Trial(incidents=[], analysed_s=60, warnings=["the footage has no detections"])
        return Proposal(side=request.side, entries=["a parked van"])

    with run_scripted_worker(store, answer_task):
        open_view("definitions")
        page.get_by_label("Definitions in your own words").fill(
            "Staff may use the side door. Thieves often climb the fence."
        )
        click_button(page, "Read it")
        page.get_by_label("a misreading").uncheck()
        click_button(page.get_by_role("group", name="Dogs run loose"), "Alert")
        expect(page.get_by_role("button", name="Replace the lists")).to_be_disabled()
        click_button(page.get_by_role("group", name="It rains"), "Ignore")
        click_button(page, "Replace the lists")
        page.get_by_text("Scene: “climbing the fence”").click()
        page.get_by_label("Duration (s)").fill("3")
        click_button(page, "Try it")
        expect(get_region(page, "Try it")).to_contain_text("The footage has no detections")
        assert trial_requests[0].lists.conditions["climbing the fence"].min_duration_s == 3
        with page.expect_file_chooser() as chooser:
            click_button(page, "Normal example")
        chooser.value.set_files({"name": "van.jpg", "mimeType": "image/jpeg", "buffer": b"picture"})
        click_button(page, "Add to the lists")
    assert store.definitions.get().version == 1
    click_button(page, "Save")
    expect(get_region(page, "History")).to_contain_text("Version 2")
    saved = store.definitions.get()
    assert saved.abnormal == ["climbing the fence", "Dogs run loose"]
    assert saved.normal == ["staff at the side door", "a parked van"]


def test_a_draft_is_lost_neither_to_another_operator_nor_to_a_stray_click(page, open_view, store):
    open_view("definitions")
    page.get_by_label("New abnormal entry").fill("a dog")
    store.definitions.put(Lists(normal=DEFAULT_LISTS.normal, abnormal=[*DEFAULT_LISTS.abnormal, "a cat"]))
    expect(page.locator(".savebar")).to_contain_text("Version 2 was saved while you were editing")
    expect(page.locator(".savebar del")).to_have_text("a cat")
    with page.expect_event("dialog") as question:
        page.once("dialog", lambda dialog: dialog.dismiss())
        click_link(page, "Wall")
    assert "not saved" in question.value.message
    expect(page.get_by_label("New abnormal entry")).to_have_value("a dog")
    assert page.url.endswith("#/definitions")


def test_a_stream_gets_lists_of_its_own_and_gives_them_up(page, open_view, store, door_camera):
    open_view("definitions/door")
    page.get_by_label("New abnormal entry").fill("a dog")
    click_button(page, "Save")
    expect(page.get_by_text("has lists of its own")).to_be_visible()
    assert "a dog" in store.definitions.get("door").abnormal
    assert "a dog" not in store.definitions.get().abnormal
    click_link(page, "Incidents")
    page.get_by_label("Class").select_option("a dog")
    click_link(page, "Definitions")
    click_link(page, "Front door")
    click_button(page, "Use the shared lists")
    expect(page.get_by_text("follows the shared lists")).to_be_visible()
    assert not store.definitions.has_override("door")
