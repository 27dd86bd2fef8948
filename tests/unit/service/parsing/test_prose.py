import json
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.prose import list_faults
from schemas.errors import InputError, VlmError
from schemas.limits import MAX_SENTENCE_CHARS
from service.parsing.conditions import compile_definitions
from service.parsing.prose import parse_text, require_lists
from service.parsing.prose.sentences import MAX_SENTENCES


class ScriptedModel:
    """Replies with one rule, and confirms a normal rule with `log_odds`. Without a rule, it is unavailable."""

    def __init__(self, log_odds=9.0, **rule):
        self.log_odds = log_odds
        self.rule = rule

    def generate_json(self, prompt, schema, max_tokens):
        if not self.rule:
            raise VlmError("it is unavailable")
        return json.dumps({"rules": [{"start": None, "end": None} | self.rule]})

    def score_questions(self, jpegs, questions):
        return [self.log_odds]


def parse_sides(text, model=None):
    lists = require_lists(parse_text(text, model=model))
    return " | ".join(lists.normal), " | ".join(lists.abnormal)


@pytest.mark.parametrize(
    ("text", "normal", "abnormal"),
    [
        (
            "Staff may use the side door. Tell me if anyone climbs the fence or a forklift gets near a person.",
            "staff use the side door",
            "someone climbs the fence | a forklift gets near a person",
        ),
        ("Don’t alert on cats or foxes. NEVER IGNORE SMOKE!", "cats | foxes", "smoke"),
        ("If someone falls, let me know immediately.", "", "someone falls"),
        ("Nobody may enter without a badge.", "", "someone enters without a badge"),
        ("Dogs are fine unless they are off the lead.", "dogs", "dogs off the lead"),
        ("Alert on any vehicle except forklifts.", "forklifts", "any vehicle"),
        ("Ignore everything except fire and smoke.", "", "fire | smoke"),
        ("Nothing is abnormal apart from fire.", "", "fire"),
        ("Alert on everything except people walking.", "people walking", ""),
        ("Walking is normal. Fire is bad. Anything else is suspicious.", "walking", "fire | unusual"),
        ("No helmet is a violation. No smoking.", "", "no helmet | smoking"),
        ("Workers must wear helmets. Vests are optional.", "people without vests", "workers without helmets"),
        ("The gate must stay closed. Keep the exit clear.", "", "the gate open | the exit blocked"),
        ("Only staff may open the till.", "staff open the till", "people other than staff open the till"),
        ("Walking and sitting are fine, but running is not.", "walking | sitting", "running"),
        ("Cats are never a problem, and neither are foxes. Rats are.", "cats | foxes", "rats"),
        ("Cats shouldn't trigger an alert, but people should.", "cats", "people"),
        ("Staff can use the lift but visitors can't.", "staff use the lift", "visitors use the lift"),
        ("People may smoke outside but not inside.", "people smoke outside", "people smoke inside"),
        ("Dogs are fine as long as they are on a lead.", "dogs on a lead", "dogs not on a lead"),
        ("Sometimes kids climb the fence. I want to know about that.", "", "kids climb the fence"),
        ("The gate is normally closed; tell me if it isn't.", "", "the gate open"),
        ("Treat loitering as suspicious and queuing as normal.", "queuing", "loitering"),
        ("Report intruders in the yard. Ignore staff in the yard.", "staff in the yard", "intruders in the yard"),
        ("After 10 pm, nobody should be in the car park.", "", "someone in the car park after 10 pm"),
        ("Tell me if someone climbs the fence or the gate.", "", "someone climbs the fence or the gate"),
        ("Tell me if someone enters and takes a box.", "", "someone enters and takes a box"),
        ("Tell me about:\r\n- no helmet\r\n- a fire\r\nIgnore the cat", "the cat", "no helmet | a fire"),
        ("Tell me if anyone climbs the\nfence. Cats are fine\nFlag fires", "cats", "someone climbs the fence | fires"),
        ("Ignore cats, and flag vans.", "cats", "vans"),
        ("It's fine for guests to sunbathe, but they mustn't dive.", "guests sunbathe", "guests dive"),
        ("Filling up is expected, but smoking never is.", "filling up", "smoking"),
        ("It's against the rules to feed the ducks. Waving isn't.", "waving", "people feed the ducks"),
        ("Neither snow nor fog is a concern. Ice is.", "snow | fog", "ice"),
        ("Normal: people walking. Tell me if anyone runs.", "people walking", "someone runs"),
        ("Abnormal:\n- fire\n\nSmoking is fine.", "smoking", "fire"),
        ("Normal:\n- walking\nNobody may run.", "walking", "someone runs"),
        ("Normal: walking, sitting\nNo running.", "walking | sitting", "running"),
        ("Abnormal: fire\nStaff may smoke outside.", "staff smoke outside", "fire"),
        ("Mum uses a frame, thats normal.", "mum uses a frame", ""),
        ("Customers must not go upstairs, staff can.", "staff go upstairs", "customers go upstairs"),
        ("Flag vans, cars passing don't count.", "cars passing", "vans"),
        ("dont care about people passing, only want to know if they stop", "people passing", "people stop"),
        ("alert on dogs not cats", "cats", "dogs"),
        ("Smoking is almost never allowed. Fighting is anything but normal.", "", "smoking | fighting"),
        ("Bags are fine, unattended ones aren't.", "bags", "unattended bags"),
        ("Dogs on leads ok. off lead not ok", "dogs on leads", "dogs off lead"),
        ("People in the shop are fine but not at night.", "people in the shop", "people in the shop at night"),
        ("An open door is fine but not for long.", "an open door", "an open door for long"),
        ("Ignore vehicles. Unless they are on the grass.", "vehicles", "vehicles on the grass"),
        ("Don't worry about the night staff, they do rounds.", "the night staff", ""),
        ("Alert on anyone waiting since the morning.", "", "someone waiting since the morning"),
        ("Do wake me if a window breaks.", "", "a window breaks"),
        ("Flag someone ringing the bell and not leaving.", "", "someone ringing the bell and not leaving"),
        ("Cars are fine until they block the gate.", "cars", "cars block the gate"),
        ("Vests must be worn by drivers.", "", "drivers without vests"),
        ("Staff can go in, pupils can't, parents can.", "staff go in | parents go in", "pupils go in"),
        ("Tell me if someone falls, but not if they are just bending.", "someone bending", "someone falls"),
        ("Ignore cats. Rats on the other hand are a problem.", "cats", "rats"),
        (
            "Normal: guests checking in, porters with bags\nNo running.",
            "guests checking in | porters with bags",
            "running",
        ),
        ("NORMAL: Walking\nABNORMAL: Fire", "Walking", "Fire"),
        ("This is a shop. Customers browsing is normal. Flag theft. Thanks!", "customers browsing", "theft"),
        ("Nobody but the cashier may open it.", "the cashier opens it", "someone opens it"),
        ("Wearing a helmet is required.", "", "people without a helmet"),
        ("After 7pm no bikes are allowed in the hall.", "", "bikes in the hall after 7pm"),
        ("Please let the duty nurse know if anyone falls.", "", "someone falls"),
        ("If a fight starts, notify the head teacher.", "", "a fight starts"),
        ("Don't treat joggers as suspicious.", "joggers", ""),
        ("For safety reasons no children are allowed in the barn.", "", "children in the barn"),
        ("Not a single van is allowed on the grass.", "", "van on the grass"),
        ("Dogs are allowed outside. Guests are not allowed upstairs.", "dogs outside", "guests upstairs"),
        ("No smoking, drinking or dogs allowed.", "", "smoking | drinking | dogs"),
        ("Sleeping in the lobby is not something we can ignore.", "", "sleeping in the lobby"),
        ("STAFF ONLY IN THE STOCKROOM", "", "people other than staff in the stockroom"),
        (
            "We close at 6pm and open at 8am. Flag anyone in the hall after hours.",
            "",
            "someone in the hall outside 8am to 6pm",
        ),
        ("Flag people at night. Night is 11pm to 5am.", "", "people 11pm to 5am"),
        ("Flag people, but not between 9am and 5pm.", "", "people outside 9am and 5pm"),
        ("Parking is only allowed from 8am to 6pm.", "parking from 8am to 6pm", "parking outside 8am to 6pm"),
        (
            "After 10pm:\n- people in the pool\n- cars\nThese must be reported.",
            "",
            "people in the pool after 10pm | cars after 10pm",
        ),
        ("Normal:\n- walking\nWhat worries me:\n- running", "walking", "running"),
        ("Normal:\nwalking\ndogs must not enter", "walking", "dogs enter"),
        ("Steam is expected and shouldn't set anything off. Smoke should.", "steam", "smoke"),
        ("Hi team,\nPlease alert the night porter to any fox.\nRegards,\nAnn Lee", "", "any fox"),
        ("Would it be possible to get a notification when a van arrives?", "", "a van arrives"),
        ("Stealing stock should go straight to the manager.", "", "stealing stock"),
        ("Tailgating is a security breach. Queuing is the correct behaviour.", "queuing", "tailgating"),
        ("Flag touching the art or stepping over the rope.", "", "touching the art | stepping over the rope"),
        ("The lab is off limits to pupils.", "", "pupils in the lab"),
        ("Walking up to the door is fine.", "walking up to the door", ""),
        ("Up to three people may enter.", "up to three people enter", "more than three people enter"),
        ("Cleaning staff must wear gloves.", "", "cleaning staff without gloves"),
        ("Visitors can walk in the garden.", "visitors walk in the garden", ""),
        (
            "Vans may park for up to 5 minutes. Any longer and the office should be told.",
            "vans park for up to 5 minutes",
            "vans park for more than 5 minutes",
        ),
        ("Staff room. If a pipe bursts send me a photo.", "", "a pipe bursts"),
        ("Van on the grass -> ring site office", "", "van on the grass"),
        ("Pump attendant to be alerted to any spill from 2am till 5am.", "", "any spill from 2am till 5am"),
        ("Please configure the system to warn us when a van arrives.", "", "a van arrives"),
        ("Ignore cats and phone Bob if a van arrives.", "cats", "a van arrives"),
        ("Sweeping is part of the morning shift. Spitting is against club rules.", "sweeping", "spitting"),
        ("Major hazards: loose cables, wet floors", "", "loose cables | wet floors"),
        ("A van blocked the gate. Next time it happens, tell me.", "", "a van blocked the gate"),
        ("The lease says no vans on the grass. Tell me about any breach.", "", "vans on the grass"),
        ("When the lights are off, vans are banned.", "", "vans when the lights are off"),
        ("Flag throwing food or standing on chairs.", "", "throwing food | standing on chairs"),
        ("When a van enters the yard the banksman needs to be told.", "", "a van enters the yard"),
        ("Smoking should trigger an alert when children are near.", "", "smoking when children are near"),
        ("Phone use when driving is banned.", "", "phone use when driving"),
        ("allert me if sombody cant get up, ignor the cat", "the cat", "someone can not get up"),
    ],
)
def test_wording_decides_the_side(text, normal, abnormal):
    assert parse_sides(text) == (normal, abnormal)


@pytest.mark.parametrize(
    "sentence",
    [
        "Thieves often climb the fence",
        "Residents can fall in the bathroom",
        "Skateboarding drives me up the wall",
        "I never said to ignore smoke",
        "Don't just alert on fire",
        "Smoking is not always a problem",
        "Running used to be allowed",
        "No helmets",
        "Cats are fine but dogs are",
        "Running isn't dangerous but it isn't allowed",
        "Don't alert on cats, but not dogs",
        "Dogs are fine except on the grass unless it is Sunday",
        "Prévenez-moi si quelqu'un tombe",
        "fighting, smoke, theft",
        "Ignore deer, foxes kill my chickens",
        "Tell me about falls, most residents just sit and watch tv",
        "Warn me of smoke, not steam, and of water on the floor",
        "After that they are suspicious",
        "Ball games are fine on the field and nowhere else",
        "No staff at the till",
        "If there's no fire, don't alert",
        "Kids can climb the fence easily",
        "Is smoking allowed",
        "You keep alerting on the cat",
        "Help is needed if someone falls",
        "Customers browse",
        "Smoking was allowed until last year",
        "Smoking is allowed nowhere on site",
        "It is normal for thieves to come at night",
        "Never is anyone allowed on the roof",
        "Residents do not tell us about falls",
        "We often miss falls",
        "We expect thieves to climb the fence",
        "Smoking is tolerated but should not happen",
        "Rauchen ist nicht ok",
        "Smoking is unallowed",
        "I do not think running is fine",
        "Kids can open the gate and run into the road",
        "Anyone can walk in through the back door",
        "Safety rules are often ignored",
        "Kids can play with the sockets",
        "Falls are an everyday occurrence",
        "A guest tripped and nobody noticed for ages",
        "A van must get the owner told",
        "Squirrels and pigeons, no thanks",
        "Tell me if there are more than that in the yard",
        "Bedrooms are off limits to other residents",
        "Wear a helmet when the crane is moving",
        "Loitering is part of the scam",
        "Smoking is not the only problem",
        "Tailgating is a regular thing",
        "If a fox comes, leave the camera alone",
        "Dogs bark when the postman comes",
    ],
)
def test_an_ambiguous_sentence_is_unresolved_and_does_not_block_the_others(sentence):
    parsed = parse_text(f"Tell me about floods. {sentence}. Birds are fine.")
    assert [each.text for each in parsed.unresolved] == [sentence]
    assert parsed.lists.abnormal[0] == "floods" and parsed.lists.normal[-1] == "birds"
    assert set(parsed.lists.normal) <= {"birds", "cats", "deer", "steam"}
    with pytest.raises(InputError, match=sentence):
        require_lists(parsed)


def test_no_benchmark_policy_is_unsafe_and_most_are_correct():
    path = Path(__file__).parents[4] / "benchmarks" / "policies.jsonl"
    policies = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()][::3]
    lists = [parse_text(policy["text"], is_partial=True).lists for policy in policies]
    faults = [
        list_faults(policy, compile_definitions(each, ZoneInfo("UTC")))
        for policy, each in zip(policies, lists, strict=True)
        if each
    ]
    assert not [fault for each in faults for fault in each if fault.startswith("unsafe")]
    assert faults.count([]) >= 0.9 * len(policies)


def test_the_model_is_not_asked_about_a_sentence_that_the_grammar_resolves():
    assert parse_sides("Tell me about fires.", ScriptedModel()) == ("", "fires")


def test_the_model_resolves_other_languages_with_their_hours():
    rule = {
        "verdict_words": "Avísame",
        "verdict": "abnormal",
        "scene": "alguien entra",
        "start": "22:00",
        "end": "06:00",
    }
    assert parse_sides("Avísame si alguien entra entre las 10 y las 6.", ScriptedModel(**rule)) == (
        "",
        "alguien entra between 22:00 and 06:00",
    )
    model = ScriptedModel(verdict_words="on s'en fiche", verdict="normal", scene="Les chats")
    assert parse_sides("Les chats, on s'en fiche.", model) == ("Les chats", "")


@pytest.mark.parametrize(
    ("sentence", "rule"),
    [
        ("Skating drives me mad", {"verdict": "abnormal", "scene": "a person on a board"}),
        ("Skating drives me mad", {"verdict": "abnormal", "verdict_words": "is forbidden"}),
        ("Skating drives me mad", {"verdict": "abnormal", "start": "22:00", "end": "06:00"}),
        ("Skating drives me mad", {"verdict": "none"}),
        ("Skating drives me mad", {"verdict": "maybe"}),
        ("Skating drives me mad", {"verdict": "normal", "log_odds": 2}),
        ("Skating is hardly allowed", {"verdict": "normal", "verdict_words": "allowed"}),
        ("Skating thieves amuse us", {"verdict": "normal", "verdict_words": "amuse us"}),
    ],
)
def test_an_invalid_model_reply_leaves_the_sentence_unresolved(sentence, rule):
    parsed = parse_text(sentence, model=ScriptedModel(**{"verdict_words": "drives me mad", "scene": "Skating"} | rule))
    assert parsed.lists is None and [each.text for each in parsed.unresolved] == [sentence]


def test_a_model_outage_is_an_error_or_with_partial_a_reason():
    text = "Skating drives me mad. Flag theft."
    with pytest.raises(VlmError, match="unavailable"):
        parse_text(text, model=ScriptedModel())
    parsed = parse_text(text, is_partial=True, model=ScriptedModel())
    assert parsed.lists.abnormal == ["theft"] and "unavailable" in parsed.unresolved[0].reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Cats are fine. Everything else is fine.", "nothing to alert on"),
        ("Cats are fine. Tell me if:", "nothing follows"),
        ("Cats are fine. Alert on cats.", "both normal and abnormal"),
        pytest.param("Flag " + "x" * MAX_SENTENCE_CHARS, "over the limit", id="long sentence"),
        pytest.param("Flag fires. " * (MAX_SENTENCES + 1), "the limit is", id="many rules"),
    ],
)
def test_other_errors_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_sides(text)


NORMAL = ["ignore {}", "{} are fine", "don't alert on {}", "{} are not a problem", "I don't mind {}", "{} may enter"]
ABNORMAL = ["flag {}", "{} are not allowed", "never ignore {}", "tell me about {}", "no {} may enter", "{} worry me"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(NORMAL + ABNORMAL), st.sampled_from([". ", "; ", ", but ", ", and ", ", ", "\n"])),
        min_size=1,
        max_size=4,
    )
)
def test_rules_joined_in_any_way_are_never_lost_or_swapped(rules):
    subjects = ["cats", "vans", "drones", "goats"]
    try:
        normal, abnormal = parse_sides(
            "".join(
                rule.format(subject) + connective for (rule, connective), subject in zip(rules, subjects, strict=False)
            )
            + "flag fires"
        )
    except InputError:
        return
    for (rule, _), subject in zip(rules, subjects, strict=False):
        assert (subject in normal, subject in abnormal) == (rule in NORMAL, rule in ABNORMAL)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [
                "cats",
                "run",
                "not",
                "only",
                ",",
                ".",
                ";",
                ":",
                "(",
                "if",
                "unless",
                "may",
                "is",
                "fine",
                "alert",
                "no",
                "they",
                "and",
                "but",
                "or",
                "be",
            ]
        ),
        max_size=12,
    )
)
def test_any_word_sequence_gives_lists_or_an_input_error(words):
    try:
        normal, abnormal = parse_sides(" ".join(words))
    except InputError:
        return
    assert ("cats" in words) <= ("cats" in normal + abnormal)
