// Package broker decides the calls that no kernel mechanism can confine.
//
// Reading an argument from memory and then letting the call go on is never
// enforcement, because another thread can change that memory. So the broker
// enforces in three ways only: it cancels a call, it decides by registers, or it
// performs the call itself on its own copy of the arguments.
package broker
