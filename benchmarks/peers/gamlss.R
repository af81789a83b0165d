# The thalamic paper's model in gamlss, at its defaults. Prints the CPU seconds of each fit.
suppressMessages(library(gamlss))
arguments <- commandArgs(trailingOnly = TRUE)
people <- read.csv(arguments[1], stringsAsFactors = TRUE)
people$icv <- as.numeric(scale(people$icv))
for (measure in arguments[-1]) {
  people$y <- as.numeric(scale(people[[measure]]))
  used <- system.time(suppressWarnings(gamlss(
    y ~ sex + pvc(age, by = sex) + pvc(icv, by = sex) + random(site),
    sigma.formula = ~ pb(age), family = SHASHo, data = people, trace = FALSE
  )))
  cat("seconds", used[["user.self"]] + used[["sys.self"]], "\n")
}
