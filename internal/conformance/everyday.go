package conformance

// EverydayCase names the case that makes the calls which most commands need.
// Only Linux has it.
const EverydayCase = "programs/everyday-calls"
