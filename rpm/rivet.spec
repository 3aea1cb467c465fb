# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause

# The provider depends on private structures of libibverbs, so it asks for the release of
# rdma-core that it was built against.
%global verbs_release %{expand:%(pkg-config --modversion libibverbs 2> /dev/null | cut -d . -f 3)}
# The provider is a plug-in, and no library to link with.
%global __provides_exclude ^librivet-
%global dkms_source %{_usrsrc}/%{name}-%{version}
%global about %{expand:rivet runs unmodified verbs, rdma_cm and kernel programs on machines that have
no RDMA hardware. Between hosts it speaks RoCEv2.}

Name:           rivet
Version:        0.2
Release:        1%{?dist}
Summary:        Software RDMA adapter
License:        GPL-2.0-only OR BSD-3-Clause
Source:         %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(json-c)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(libmnl)
BuildRequires:  pkgconfig(zlib)

%description
%{about}

%package dkms
Summary:        Kernel module of the software RDMA adapter rivet
BuildArch:      noarch
Requires:       dkms
Requires(post): dkms
Requires(preun): dkms
Recommends:     %{name}-provider
Recommends:     %{name}-tools

%description dkms
%{about}

This package holds the source of the module. DKMS builds it for each kernel
whose headers are installed.

%package provider
Summary:        Provider that lets libibverbs use the software RDMA adapter rivet
%if 0%{verbs_release}
Requires:       libibverbs%{?_isa} >= %{verbs_release}
Requires:       libibverbs%{?_isa} < %[0%{verbs_release} + 1]
%endif

%description provider
%{about}

This package lets libibverbs use rivet's devices. It is all that a container
needs.

%package tools
Summary:        Management tool of the software RDMA adapter rivet
Recommends:     %{name}-provider
Recommends:     kmod
Suggests:       %{name}-dkms

%description tools
%{about}

This package holds the rivet command, which makes devices, checks the set-up,
finds the mistakes of RDMA programs, and shows what queue pairs are doing and
why they fail.

%prep
%setup -q

%build
%set_build_flags
%make_build provider tool

%install
make install-provider install-tool DESTDIR=%{buildroot} PREFIX=%{_prefix}
# libibverbs decides where the provider goes. Only an executable gets its dependencies listed.
find %{buildroot} -name 'librivet-*.so' -printf '/%%P\n' -exec chmod 755 {} + > provider.files

mkdir -p %{buildroot}%{dkms_source}
cp -r Kbuild compat drivers include %{buildroot}%{dkms_source}
sed 's/#MODULE_VERSION#/%{version}/' debian/rivet-dkms.dkms > %{buildroot}%{dkms_source}/dkms.conf

# Without the running kernel's headers the build fails, and is left for their installation.
%post dkms
dkms add -m %{name} -v %{version} --rpm_safe_upgrade
dkms install -m %{name} -v %{version} || :

%preun dkms
dkms remove -m %{name} -v %{version} --all --rpm_safe_upgrade || :

%files dkms
%license COPYING LICENSES/*
%{dkms_source}

%files provider -f provider.files
%license COPYING LICENSES/*
%config(noreplace) %{_sysconfdir}/libibverbs.d/rivet.driver

%files tools
%license COPYING LICENSES/*
%doc README.md CHANGELOG.md CONTRIBUTING.md Documentation
%{_bindir}/rivet
%{_datadir}/rivet
%{_datadir}/bash-completion/completions/rivet
%{_mandir}/man8/rivet.8*

%changelog
* Thu Dec 31 2026 The rivet project <packages@rivet.example> - 0.2-1
- See CHANGELOG.md.
