"""An agent's output, as a subscriber and the input stream hold it."""


def text_of(rig):
    return "".join(texts_of(rig))


def texts_of(rig):
    """The text artifacts, put together as a client would."""
    texts = {}
    for update in filter(None, (entry.get("artifactUpdate") for entry in rig.log())):
        if (artifact := update["artifact"])["name"] == "text":
            before = texts.get(artifact["artifactId"], "") if update.get("append") else ""
            texts[artifact["artifactId"]] = before + artifact["parts"][0]["text"]
    return list(texts.values())


def appended(rig, holding=""):
    events = (fields[b"event"] for _, fields in rig.redis.xrange(rig.stream))
    return [event for event in events if holding.encode() in event]
