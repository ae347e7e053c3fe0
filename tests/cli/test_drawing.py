from html.parser import HTMLParser

from pengdnn.bridges.tensorflow.plan import Outline
from pengdnn.cli.drawing import page


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def drawn(name):
    nodes = [
        Outline(name, name, [], is_stored=False, is_followed=False, reason=name),
        Outline("layer", "MatMul", [name], is_stored=False, is_followed=False, is_fused=True),
    ]
    return Parsed(page(name, {name: nodes}))


def test_names_stay_text_and_the_page_needs_nothing_else():
    name = '</title><script src="x">&amp;</script><img onerror=x>'
    marked_up, plain = drawn(name), drawn("input")
    assert (marked_up.tags, marked_up.attributes) == (plain.tags, plain.attributes)
    assert f"{name}: {name}. {name}" in marked_up.text
    assert not plain.attributes & {"src", "href"}
