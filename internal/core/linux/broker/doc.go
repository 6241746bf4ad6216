// Package broker traces a run from outside it: the kernel's answers go in, and
// denials come out.
//
// Reading an argument from memory and then letting the call go on is never
// enforcement, because another thread can change that memory. So the tracer
// enforces in three ways only: it cancels a call, it judges by registers, or it
// performs the call itself on its own copy of the arguments.
package broker
