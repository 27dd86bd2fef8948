from schemas.graph_resolution import add_graph_origins, resolve_graphs
from schemas.graphs import Edge, Graph
from schemas.profiles import Manifest, Profile


def create_graph(cue, source):
    return Graph(label="Spill", source=source, layers=[[cue], ["Spill"]], edges=[Edge(source=cue, target="Spill")])


def create_profile(graph):
    return Profile(Manifest(encoder="any", graphs=[graph]))


TRAINED = create_graph("a puddle", "generated")
GENERATED = create_graph("a stain", "generated")
EDITED = create_graph("a wet floor", "edited")


def test_profile_graph_overrides_a_generated_graph_unless_it_is_only_the_label_words():
    assert resolve_graphs([GENERATED], create_profile(TRAINED)) == {"spill": TRAINED}
    assert resolve_graphs([GENERATED], create_profile(create_graph("a spill", "words"))) == {"spill": GENERATED}


def test_edit_is_active_until_it_is_refined_and_a_later_edit_is_active_again():
    profile = create_profile(TRAINED)
    assert resolve_graphs([EDITED], profile) == resolve_graphs([EDITED], None) == {"spill": EDITED}
    refined = Profile.from_bytes(add_graph_origins(profile, [EDITED]).to_bytes())
    assert resolve_graphs([EDITED], refined) == {"spill": TRAINED}
    later_edit = create_graph("a mop", "edited")
    assert resolve_graphs([later_edit], refined) == {"spill": later_edit}
