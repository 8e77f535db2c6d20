"""Score the ends of jaxlik's 95% profile intervals against brute force, on small awkward data sets.

An end is right if it is the first crossing of the global profile, going out from the estimate; declined if it is
FAILED or its fit NOT_CONVERGED; and otherwise wrong. The exit status is 1 unless under 1 end in 1,000 is wrong,
under 1 in 100 is declined, and no fit is DIVERGED that has a maximum. Each case that is not right is listed
by family and index. To reproduce one:

    import jaxlik as jl
    from benchmarks.awkward.families import FAMILIES
    family = FAMILIES[name]
    jl.fit_batch(family.logpdf, family.init, family.batch(200), bounds=family.bounds).confint(family.target)
    jl.fit(family.logpdf, family.init, family.data(index), bounds=family.bounds).confint(family.target)
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from functools import partial

import jaxlik as jl
from benchmarks.awkward import fitters
from benchmarks.awkward.families import FAMILIES, SETS
from benchmarks.awkward.judge import WRONG, explain, judge
from benchmarks.awkward.reference import reference
from benchmarks.table import markdown

MOST_WRONG, MOST_DECLINED = 1 / 1000, 1 / 100  # shares of the ends
COLUMNS = {
    "Ends": "ends",
    "Right": "right",
    "Declined": "declined",
    "Wrong": "wrong",
    "Of them short": "short",
    "long": "long",
    "false OPEN or AT_BOUND": "false open",
    "from a lesser maximum": "wrong from a lesser maximum",
    "Unjudged": "unjudged",
    "Fits at a lesser maximum": "lesser maximum",
    "False DIVERGED": "false DIVERGED",
    "Other false status or log-likelihood": "misreported",
    "CPU seconds": "seconds",
}


def score(family, answers, truth, tolerance):
    """The tally for one family, and a line for each case that is not right."""

    def verdicts():
        return [judge(*pair, family.limits(family.target), tolerance) for pair in zip(answers, truth.truths)]

    truth.reexamine({index: answers[index] for index, verdict in enumerate(verdicts()) if verdict.disputed})
    tally, cases = Counter(ends=2 * len(answers)), []
    for index, (answer, verdict) in enumerate(zip(answers, verdicts())):
        wrong = sum(end in WRONG for end in verdict.ends)
        tally.update(verdict.ends + verdict.faults, wrong=wrong)
        tally["wrong from a lesser maximum"] += wrong * ("lesser maximum" in verdict.faults)
        if verdict.disputed or "declined" in verdict.ends:
            statistics = [truth.statistic(index, end) for end in (answer.lower, answer.upper)]
            cases.append(f"- {family.name} {index}: {explain(answer, truth.truths[index], verdict, statistics)}")
    return tally, cases


def passes(total):
    # An end that the brute force could not judge gets no benefit of the doubt.
    wrong, declined = (total["wrong"] + total["unjudged"]) / total["ends"], total["declined"] / total["ends"]
    return wrong < MOST_WRONG and declined < MOST_DECLINED and not total["false DIVERGED"]


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.awkward",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--family", action="append", default=[], choices=FAMILIES, help="only this family; may be repeated")
    add("--set", action="append", default=[], choices=SETS, help="only these families; may be repeated")
    add("--count", type=int, default=200, help="data sets of each family (default 200)")
    add("--single", action="store_true", help="single fits in a loop instead of `fit_batch`")
    add("--iminuit", action="store_true", help="score Migrad and Minos too")
    add("--cache", metavar="DIR", help="keep the brute force's results here, as pickles: use a folder of your own")
    add("--prepare", action="store_true", help="only fill the cache")
    add("--tolerance", type=float, default=0.04, help="in W (default 0.04, the precision of Minos)")
    args = parser.parse_args()
    if args.count < 1 or not 0 < args.tolerance < 1:
        parser.error("--count must be at least 1, and --tolerance between 0 and 1")
    if args.prepare and not args.cache:
        parser.error("--prepare needs --cache")
    return args


def main():
    args = parse_arguments()
    warnings.simplefilter("ignore")  # statuses are read from the results
    names = [family.name for name in args.set for family in SETS[name]] + args.family
    tools = {"jaxlik": partial(fitters.with_jaxlik, single=args.single)}
    if args.iminuit:
        tools["iminuit"] = fitters.with_minuit
    print(f"jaxlik is {jl.__file__}", file=sys.stderr)

    tallies = {tool: {} for tool in tools}
    for name in dict.fromkeys(names or FAMILIES):
        family, began = FAMILIES[name], time.process_time()
        truth = reference(family, args.count, args.tolerance, args.cache)
        for tool, fitter in () if args.prepare else tools.items():
            start = time.process_time()
            answers = fitter(family, args.count)
            seconds = time.process_time() - start
            tallies[tool][name], lines = score(family, answers, truth, args.tolerance)
            tallies[tool][name]["seconds"] = seconds
            if lines and tool == "jaxlik":
                print("\n".join(lines), flush=True)
        unsettled = sum(not each.known for each in truth.truths)
        print(f"{name}: {time.process_time() - began:.0f} CPU seconds in all, {unsettled} unsettled", file=sys.stderr)
    if args.prepare:
        return 0

    for tool, rows in tallies.items():
        rows["**all**"] = sum(rows.values(), Counter())
        lines = [(name, *(round(tally[key]) for key in COLUMNS.values())) for name, tally in rows.items()]
        print("\n" + markdown((tool, *COLUMNS), lines))
    return int(not passes(tallies["jaxlik"]["**all**"]))


if __name__ == "__main__":
    sys.exit(main())
