from agentlens.core.records import CaseRecord, Experiment, Facts, Mode, Trace, Trial
from agentlens.store import open_store
from agentlens.store.case_trials import case_trials


def test_a_case_has_the_trials_that_its_verdict_rests_on(tmp_path):
    with open_store(str(tmp_path / "store.db"), create=True) as store:

        def add(ran, edited="", **fields):
            experiment = Experiment(name="", suite="shop", **fields)
            cases = [CaseRecord(case, "earlier" if case in edited else "now") for case in "abc"]
            store.add_whole(experiment, cases, [Trial(case, 0, "", Trace(), True) for case in ran])
            return experiment.id

        def sources(baseline):
            found = case_trials(store, candidate, baseline, "abc")
            return [[[experiment for experiment, _ in side] for side in sides] for sides in found]

        remembered, base, solo, other = add("abc", edited="c"), add("a"), add("b"), add("abc")
        candidate = add("abc", paired_with=base, facts=Facts(mode=Mode.SCREENED, remembered=(remembered,), solo=solo))
        assert sources(base) == [[[base], [candidate]], [[remembered], [candidate, solo]], [[], [candidate]]]
        assert [before for before, _ in sources(other)] == [[other]] * 3
        assert [before for before, _ in sources(None)] == [[]] * 3
