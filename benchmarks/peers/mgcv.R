# The thalamic paper's model in mgcv. Prints the CPU seconds of each measure's fit.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
people <- read.csv(arguments[1], stringsAsFactors = TRUE)
for (measure in arguments[-1]) {
  people$y <- as.numeric(scale(people[[measure]]))
  used <- system.time(gam(
    list(
      y ~ sex + s(age, by = sex, bs = "ps", k = 10) + s(icv, by = sex, bs = "ps", k = 8) +
        s(site, bs = "re"),
      ~ s(age, bs = "ps", k = 10), ~1, ~1
    ),
    data = people, family = shash(), optimizer = "efs"
  ))
  cat("seconds", used[["user.self"]] + used[["sys.self"]], "\n")
}
