<mujoco model="point">
  <!-- A ball on two slides. It never touches a floor, so there is no drag; the floor is for videos. -->
  <option timestep="0.02" integrator="Euler">
    <flag island="disable"/>
  </option>
  <worldbody>
    <geom type="plane" size="0 0 1" contype="0" conaffinity="0" rgba="0.85 0.87 0.9 1"/>
    <body name="ball" pos="0 0 0.1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom name="ball" size="0.1" density="100" conaffinity="0" rgba="0.85 0.3 0 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="2" ctrlrange="-1 1"/>
    <motor joint="y" gear="2" ctrlrange="-1 1"/>
  </actuator>
  <keyframe>
    <key name="standing" qpos="0 0"/>
  </keyframe>
</mujoco>
