//! Keeps huge pages off until the command is known. The allocations before `main` would take three, which is a fifth of
//! an idle member. A member turns them on itself while it is busy.

#[cfg(target_os = "linux")]
#[used]
#[allow(unsafe_code, reason = "nothing else runs before the allocator's own constructor")]
// SAFETY: the function makes one system call, and needs nothing to be initialized.
#[unsafe(link_section = ".init_array.00099")]
static FORBID: extern "C" fn() = {
    extern "C" fn forbid() {
        keelmq_server::allow_huge_pages(false);
    }
    forbid
};
