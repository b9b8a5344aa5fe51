"""The page in a real browser, at a phone's width and a desktop's. Each test leaves its picture in build/pictures."""

import json
import re
import subprocess

import pytest
from farm import START_S
from old_archive import write_archive
from playwright.sync_api import expect
from support import REEFCAST, ROOT, START, Subscriber, eventually, free_port, get, process, publish_fleet, reefcast

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
OYSTERS = '[alerts]\npresets = ["eastern_oyster"]'
LONG_NAME = "W" * 48
expect.set_options(timeout=30_000)


@pytest.fixture
def screens(browser, request):
    """Yields a page at each width, opened at an address. No page may scroll sideways, fail or leave its host."""
    pages = []
    faults = []

    def open_at(address):
        for width in (390, 1280):
            size = {"width": width, "height": 800}
            page = browser.new_page(viewport=size, timezone_id="America/New_York", locale="en-US", has_touch=True)
            page.on("pageerror", faults.append)
            page.on("request", lambda sent: sent.url.startswith(address.split("#")[0]) or faults.append(sent.url))
            pages.append(page)
            page.goto(address)
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") == width and faults == []
            page.screenshot(path=ROOT / f"build/pictures/{request.node.name[5:45]}-{len(pages)}.png")

    yield open_at
    for page in pages:
        page.close()


def touch(chart, share):
    """Returns the readout, after a touch at that share of the chart's width."""
    area = chart.locator(".plot .u-over")
    area.tap(position={"x": share * area.bounding_box()["width"], "y": 40})
    return chart.locator(".readout")


def has_colour(chart, red, green, blue):
    script = """(canvas, rgb) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.some((_, at) => at % 4 === 0 && rgb.every((part, index) => data[at + index] === part));
    }"""
    return chart.locator(".plot canvas").evaluate(script, [red, green, blue])


def test_a_sentence_comes_first_and_a_touch_gives_values_from_retained_messages_alone(farm, rig, heard, screens):
    farm.stop_watch()
    rig.set(state=str(farm.folder / "rig"))
    rig.run(56)
    eventually(lambda: len(heard.of("forecast")) == 45)
    low = max(heard.of("forecast"), key=lambda each: each["issued_at"])["variables"]["do_mgl"]["low"]
    farm.clock.true_s = rig.clock.true_s - 3600
    (farm.folder / "shore").rename(farm.folder / "forgotten")
    farm.start_watch()
    local_hour = (int(low["expected_at"][11:13]) - 4) % 24
    sentence = rf"^Lowest oxygen {low['value']:.1f}\d* mg/L, Sunday {local_hour % 12}\sAM$"
    for page in screens(f"{farm.address}#demo"):
        expect(page.locator("main p").first).to_have_text(re.compile(sentence))
        expect(page.locator(".chart")).to_have_count(7)
        oxygen = page.locator(".chart").first
        expect(touch(oxygen, 1 / 3)).to_have_text(f"Saturday 3 AM: {rig.values[31, 5]:.1f} mg/L")
        expect(touch(oxygen, 5 / 6)).to_contain_text("Sunday 3 PM: forecast")
        assert not re.search(r"do_mgl|naive|superseded|-0\.0+\b", page.locator("main").inner_text())
        page.get_by_text("For the technician").tap()
        expect(page.get_by_text("set from the network")).to_be_visible()
        assert not re.search(r"do_mgl|÷|superseded|-0\.0+\b", page.locator("main").inner_text())


def test_the_worst_is_first_with_a_line_for_each_cause_in_one_unit_and_no_misleading_line(farm, screens):
    own = '[[alerts.rule]]\nname = "own"\nmessage = "<img src=x>"\nwhen = [{ variable = "ph", below = 9 }]'
    farm.configure('"temperature", "salinity", "do_mgl", "ph"', more=f"{OYSTERS}\n{own}")
    farm.water = lambda minute: {"temperature": 24 + minute / 90, "do_mgl": max(8 - minute / 120, 1.96)}
    farm.run(16)
    for page in screens(f"{farm.address}#north"):
        expect(page.locator(".alerts summary")).to_have_text(
            ["Oxygen below 2 mg/L", "Water above 32 °C", "<img src=x>"]
        )
        expect(page.locator(".chart h2").first).to_have_text("Oxygen 1.96 mg/L")
        expect(page.locator(".plot").first).to_be_in_viewport(ratio=1)
        expect(page.locator(".chart").first.locator(".threshold")).to_have_text(
            ["Watch below 4 mg/L", "Alarm below 2 mg/L"]
        )
        page.get_by_label("°F and feet").check()
        expect(page.locator(".chart").nth(1).locator(".threshold")).to_have_text(["Watch above 89.6 °F for 3 h"])
        expect(page.locator(".alerts")).to_contain_text("Water above 89.6 °F")
        assert "°C" not in page.locator("main").text_content()


def test_a_forecast_that_the_water_has_overtaken_does_not_lead(farm, screens):
    farm.configure(top="sample_minutes = 15")
    farm.water = lambda minute: {"do_mgl": 0.8} if minute >= 13 * 60 + 15 else {}
    farm.run(13.5)
    for page in screens(f"{farm.address}#north"):
        expect(page.locator(".outlook")).to_have_text("Oxygen is 0.8 mg/L now")


def test_with_the_broker_down_figures_are_grey_under_a_banner_that_stays(farm, screens):
    farm.run(14)
    farm.broker.__exit__()
    for page in screens(f"{farm.address}#north"):
        expect(page.locator(".grid.stale .chart").first).to_be_visible()
        assert page.locator(".grid.stale").evaluate("grid => getComputedStyle(grid).filter") == "grayscale(1)"
        page.evaluate("scrollTo(0, 9999)")
        expect(page.get_by_text("Alerts cannot arrive")).to_be_in_viewport()
        assert page.evaluate("scrollY") > 0 and "127.0.0.1" not in page.locator("body").inner_text()
    farm.stop_watch()
    expect(page.get_by_text("Cannot reach reefcast watch")).to_be_in_viewport()
    expect(page.locator("main")).to_have_class("stale")


def test_no_state_hides_another_and_times_stay_current(farm, screens):
    farm.configure('"temperature", "salinity", "do_mgl", "ph"')
    farm.water = lambda minute: {"ph": 8.0, "do_mgl": None} if minute else {}
    farm.run(32.5)
    for page in screens(farm.address):
        expect(page.locator("a.card")).to_contain_text("pH probe seems stuck")
    reefcast("service", "start", "--config", farm.config_file)
    farm.run(0.1)
    farm.pass_minutes(180)
    for page in screens(farm.address):
        expect(page.locator("#counts")).to_have_text("Alarm: 1 · Silent: 1 · In service: 1")
        expect(page.locator(".badge")).to_have_text(["Alarm", "Silent", "In service"])
        expect(page.locator("a.card")).to_contain_text("No usable reading from the oxygen sensor for 32 hours")


def test_a_warning_whose_hour_has_passed_says_so_and_then_goes(farm, screens):
    farm.water = lambda minute: {"do_mgl": 8 - minute / 200}
    farm.run(13)
    farm.pass_minutes(23 * 60)
    for page in screens(f"{farm.address}#north"):
        expect(page.locator(".alerts")).to_contain_text("was expected")
        expect(page.locator(".outlook")).to_have_text("Nothing heard for 23 h. The water may have changed.")
    farm.pass_minutes(120)
    expect(page.locator(".alerts")).to_have_count(0)


def test_an_unset_clock_is_shown_and_changes_nothing_else(farm, screens):
    farm.reboot(clock_error_s=-3 * 86400)
    farm.water = lambda minute: {"do_mgl": 6.5} if minute == 13 * 60 else {}
    farm.run(13.25)
    for page in screens(farm.address):
        expect(page.locator(".badge")).to_have_text(["No alerts"])
        expect(page.locator("a.card")).to_contain_text("Clock not set")
        page.locator("a.card").tap()
        expect(page.locator(".chart").first).to_contain_text("Forecast low")
        expect(touch(page.locator(".chart").first, 2 / 3)).to_contain_text("Friday 9 AM: 6.5 mg/L")
    farm.stop_watch()
    (farm.folder / "shore").rename(farm.folder / "forgotten")
    farm.start_watch()
    assert eventually(lambda: farm.page()["details"]) and farm.card()["states"] == ["waiting"]
    farm.water = lambda minute: dict.fromkeys(["temperature", "salinity", "do_mgl"])
    farm.run(12)
    assert farm.page()["forecast"] == "stale" and "silent" not in farm.card()["states"]


def test_an_empty_fleet_and_a_new_buoy_say_what_comes_next(farm, screens):
    for page in screens(farm.address):
        expect(page.locator("main")).to_contain_text("sudo reefcast probe")
    farm.run(2.5)
    for page in screens(f"{farm.address}#north"):
        expect(page.locator(".outlook")).to_contain_text("expect one about Friday 7 AM")
    farm.run(8.4)
    assert farm.page()["forecast"] == "none"
    farm.run(0.2)
    assert farm.page()["forecast"] == "current" and farm.clock.true_s == pytest.approx(START_S + 11.1 * 3600)


def test_last_tuesday_night_is_a_few_touches_away(farm, screens):
    farm.stop_watch()
    times_s, values = write_archive(farm.folder / "shore", "north", START, days=60)
    farm.start_watch()
    tuesday_s = START_S - 3 * 86400 + 4 * 3600
    oxygen = values[(times_s >= tuesday_s) & (times_s < tuesday_s + 86400), 5]
    for page in screens(f"{farm.address}#north"):
        chart = page.locator(".chart").first
        page.get_by_role("link", name="All", exact=True).tap()
        expect(page.get_by_text("each day's low to high")).to_be_visible()
        day = f"Tue, Jul 7, 2026: {oxygen.min():.1f} to {oxygen.max():.1f} mg/L; forecast"
        expect(touch(chart, 58.5 / 61)).to_contain_text(day)
        page.get_by_role("link", name="Day", exact=True).tap()
        expect(page.get_by_role("link", name="Day", exact=True)).to_have_attribute("aria-current", "true")
        page.get_by_label("From").fill("2026-07-07")
        expect(chart).to_contain_text(f"Lowest {oxygen.min():.1f} mg/L, Tuesday")
        expect(touch(chart, 0.5)).to_have_text(
            f"Tuesday 12 PM: {oxygen[48]:.1f} mg/L; forecast {oxygen[48] + 0.5:.1f} mg/L"
        )
        expect(page.locator(".happenings")).to_contain_text(f"worst {oxygen.min():.1f} mg/L")
        assert has_colour(chart, 0xB3, 0x5C, 0x00) and not has_colour(chart, 0xC9, 0x2A, 0x2A)  # a watch, and no alarm
        with page.expect_download() as download:
            page.get_by_role("link", name="Every reading").tap()
        assert download.value.path().read_text().count(",do_mgl,") == 96
        chart.scroll_into_view_if_needed()


def test_the_list_keeps_its_place_and_its_focus_and_a_long_name_fits(farm, screens):
    with Subscriber(farm.broker.port) as heard:
        farm.run(12)
        health = json.dumps(heard.of("health")[-1] | {"buoy": LONG_NAME})
        heard.client.publish(f"reefcast/{LONG_NAME}/health", health, qos=1)
        publish_fleet(heard, 300)
    eventually(lambda: sum(each["states"] == ["alarm"] for each in get(farm.address, "/api/fleet")["buoys"]) == 3)
    for page in screens(farm.address):
        expect(page.locator("a.card")).to_have_count(302)
        assert page.locator("a.card .badge").all_text_contents()[:4] == ["Alarm"] * 3 + ["No alerts"]
        card = page.locator("a.card").nth(30)
        card.focus()
        farm.pass_minutes(10)
        expect(card).to_contain_text(f"read {farm.minute - 11 * 60} min ago")
        expect(card).to_be_focused()
        assert page.evaluate("scrollY") > 500
        card.tap()
        expect(page.locator(".chart").first).to_be_visible()
        assert page.evaluate("scrollY") == 0
        page.get_by_role("link", name="All buoys").tap()
        expect(card).to_be_in_viewport()
        page.get_by_role("link", name=LONG_NAME).press("Enter")
        expect(page.locator("h1")).to_contain_text(LONG_NAME)


@pytest.mark.slow
def test_the_demo_shows_a_fleet_with_weeks_of_history_on_the_port_given(screens):
    port = free_port()
    with process([*REEFCAST, "demo", "--port", port], stdout=subprocess.PIPE, text=True) as demo:
        assert any(f"127.0.0.1:{port}/" in line for line in demo.stdout)
        for page in screens(f"http://127.0.0.1:{port}/"):
            expect(page.locator("a.card")).to_have_count(4)
            page.get_by_role("link", name="back-creek").tap()
            page.get_by_role("link", name="Month").tap()
            expect(page.locator(".happenings")).to_contain_text("Service visit")
            expect(page.locator(".happenings")).to_contain_text("Jun 2")
        demo.terminate()
        assert demo.wait(30) == 0
