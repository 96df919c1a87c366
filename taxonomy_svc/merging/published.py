"""The merge as published: a path takes the label at the least Word Mover's Distance, unless that is past ε."""

from taxonomy_svc.merging.draft import Draft
from taxonomy_svc.verdicts import Judge


def merge_by_distance(draft: Draft, judge: Judge) -> None:
    """The paper's labels are leaves. Inner nodes, where a store lists them, merge among themselves."""
    labels, paths = list(draft.tree.labels_of_goods().values()), draft.open(sorted(draft.paths))
    inner, own_inner = {label[:-1] for label in labels}, {node[:-1] for node in draft.nodes}
    for is_inner in (False, True):
        if not (incoming := [path for path in paths if (path in own_inner) == is_inner]):
            continue
        standard = [label for label in labels if (label in inner) == is_inner] or labels
        options = judge.published_merge(incoming, standard, draft.tree.state.fixed)
        draft.options.update(zip(incoming, options, strict=True))
        draft.learn_sensitivity([*incoming, *standard])
        for path, (option, *_) in zip(incoming, options, strict=True):
            if draft.known(path):
                continue
            if option.target != path and draft.keeps_status(path, option.target):
                draft.assign(path, option.target, "merged", option.chance)
            else:
                draft.assign(path, path, "added")
