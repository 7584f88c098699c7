# gnuplot -c timeline.gnuplot DIRECTORY TRIALS: draws the samples of timeline_bench.sh, as SVG.

# While a file grows, every fifth sample draws the same line in a smaller picture.
thin = "< awk 'NR % 5 == 1 || $2 <= last; { last = $2 }' "
samples(who, trial) = thin.sprintf("%s/%s-%d.samples", ARG1, who, trial)
peaks(who) = sprintf("%s/%s.peaks", ARG1, who)
stats peaks("plimsoll") name "PLIMSOLL" nooutput
stats peaks("kubelet") name "KUBELET" nooutput

set terminal svg size 760,320 font "sans-serif,13" background "white"
set title "A pod writes 20 MiB/s into an emptyDir with a limit of 100Mi (".ARG2." runs each)"
set xlabel "Seconds since its first write"
set ylabel "MiB on disk"
set border 3 linecolor "gray50"
set tics nomirror out
set key top left Left reverse spacing 1.3
set linetype 1 linecolor "#0969da" linewidth 2.5
set linetype 2 linecolor "#d1570a" linewidth 1.5

plot \
    keyentry with lines linetype 1 title sprintf("Plimsoll: stopped at %.0f MiB at most", PLIMSOLL_max), \
    keyentry with lines linetype 2 title sprintf("The kubelet alone: %.0f to %.0f MiB", KUBELET_min, KUBELET_max), \
    100 linecolor "gray40" dashtype 2 title "The limit", \
    for [trial = 1:ARG2] samples("kubelet", trial) with lines linetype 2 notitle, \
    for [trial = 1:ARG2] samples("plimsoll", trial) with lines linetype 1 notitle
