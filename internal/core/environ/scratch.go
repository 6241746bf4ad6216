package environ

// FromScratch starts the value of a variable that must name the scratch folder,
// which does not exist until the run. The engine fills it in, for the few variables that it knows.
const FromScratch = "(scratch)"
