"""Small sites on three subjects, in four languages."""

import json
import random

from aislemap.ports.sites import Page

FILLER = {
    "en": "welcome to the best place where you can find all of this with us today",
    "de": "willkommen bei uns hier finden sie heute alles was sie wollen und noch mehr",
    "cs": "vítejte u nás zde dnes najdete všechno co potřebujete a ještě mnohem více",
    "zh": "欢迎 我们 今天 这里 可以 找到 所有 最好 的",
}
WORDS = {
    "gambling": {
        "en": "casino poker roulette jackpot betting odds dealer spins wager blackjack",
        "de": "spielbank wetten einsatz gewinne spielautomaten quoten freispiele karten",
        "cs": "sázky kasino výhra ruleta automaty kurzy sázení žetony",
        "zh": "赌场 投注 轮盘 赔率 筹码 中奖 扑克 庄家",
    },
    "shopping": {
        "en": "basket checkout delivery discount shoes jackets sizes returns price order",
        "de": "warenkorb lieferung rabatt schuhe jacken größen bestellung preise",
        "cs": "košík doprava sleva boty bundy velikosti objednávka ceny",
        "zh": "购物 包邮 折扣 鞋子 外套 尺码 订单 价格",
    },
    "Sports > Tennis": {
        "en": "tennis racket court serve tournament volley umpire ranking doubles clay",
        "de": "tennisschläger aufschlag turnier sandplatz rangliste doppel schiedsrichter satz",
        "cs": "raketa podání turnaj antuka žebříček čtyřhra rozhodčí kurt",
        "zh": "网球 球拍 发球 比赛 裁判 排名 双打 红土",
    },
}


def body(label, language="en", seed=0):
    words = random.Random(seed).choices(WORDS[label][language].split(), k=25)
    return f"<p>{FILLER[language]}. {' '.join(words)}. {FILLER[language]}</p>"


def pages(each=4):
    return [
        Page(f"{label}-{language}-{seed}", body(label, language, seed), label=label)
        for label in WORDS
        for language in FILLER
        for seed in range(each)
    ]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def training_file(folder):
    return write_lines(folder / "train.jsonl", ({"id": p.id, "html": p.html, "label": p.label} for p in pages()))


def table(output):
    return [line.split("\t") for line in output.splitlines()]
